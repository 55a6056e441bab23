"""The `lvmodels` command, and the options and outputs that all commands on a user's file share.

Nothing here imports NumPy or pandas until a command runs, so that `--help` is instant.
"""

from lvmodels.cli.application import app, main

__all__ = ["app", "main"]
