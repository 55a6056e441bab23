"""The plots' shared look. It stands apart because only drawing should wait for matplotlib."""

from lvmodels import style

__all__ = ["style"]
