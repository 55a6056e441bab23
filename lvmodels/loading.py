"""`load`: a saved fit, moderated model or posterior."""

from pathlib import Path
from typing import TYPE_CHECKING

from lvmodels.errors import DataError
from lvmodels.fit import Fit
from lvmodels.io.saving.archive import reading
from lvmodels.io.saving.fits import read_fit
from lvmodels.io.saving.moderations import KIND, read_moderation
from lvmodels.model import Model
from lvmodels.moderated import Moderated

if TYPE_CHECKING:
    from lvmodels.bayes.posterior import Posterior


def load(path: str | Path) -> Fit | Moderated | Posterior:
    """Read a saved `Fit`, `Moderated` or `Posterior`. Loading runs no code from the file.

    Unless it was saved with ``include_data=True``, the result has no rows: it gives its tables,
    and scores for the data that you pass.

    Raises
    ------
    DataError
        If the file is damaged, is of a newer format, or holds something else.
    """
    with reading(path) as archive:
        if archive.kind == "fit":
            return read_fit(archive, Fit, Model)
        if archive.kind == KIND:
            single = read_fit(archive, Fit, Model)
            return Moderated(single, read_moderation(archive, single))
        if archive.kind == "posterior":
            from lvmodels.bayes.posterior import Posterior
            from lvmodels.bayes.saving import read_posterior

            return Posterior(*read_posterior(archive, Model))
        raise DataError(f"It holds a {archive.kind}. Use LVForest.load, from the package forest.")
