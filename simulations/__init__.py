"""The papers' simulation studies, a runner for your own, and the benchmarks."""
