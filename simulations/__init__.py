"""The papers' simulation studies, a runner for your own, and the benchmarks."""

from simulations.runner.results import Results
from simulations.runner.study import Study, cross

__all__ = ["Results", "Study", "cross"]
