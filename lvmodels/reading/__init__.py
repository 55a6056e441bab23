"""Read a researcher's file into a data frame whose dtypes say what each column means."""

from lvmodels.reading.reader import read
from lvmodels.reading.unread import refuse_unread_text

__all__ = ["read", "refuse_unread_text"]
