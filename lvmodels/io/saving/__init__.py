"""Fits and posteriors as files. docs/saving.md describes the format, which is a promise."""
