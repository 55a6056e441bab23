"""`load`: a saved fit or posterior."""

from pathlib import Path
from typing import TYPE_CHECKING

from lvmodels.errors import DataError
from lvmodels.fit import Fit
from lvmodels.io.saving.archive import reading
from lvmodels.io.saving.fits import read_fit

if TYPE_CHECKING:
    from lvmodels.bayes.posterior import Posterior


def load(path: str | Path) -> Fit | Posterior:
    """Read what `Fit.save` or `Posterior.save` wrote. Loading runs no code from the file.

    Unless it was saved with ``include_data=True``, the result has no rows: it gives its tables,
    and scores for the data that you pass.

    Raises
    ------
    DataError
        If the file is damaged, is of a newer format, or holds something else.
    """
    with reading(path) as archive:
        if archive.kind == "fit":
            return read_fit(archive)
        if archive.kind == "posterior":
            from lvmodels.io.saving.posteriors import read_posterior

            return read_posterior(archive)
        raise DataError(f"It holds a {archive.kind}. Use LVForest.load, from the package forest.")
