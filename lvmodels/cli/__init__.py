"""The `lvmodels` command, and the options and outputs that all commands on a user's file share.

Nothing here imports NumPy or pandas until a command runs, so that `--help` is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
