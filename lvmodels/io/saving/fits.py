"""A fit, with the results that could not be computed again without the rows."""

from pathlib import Path

import pandas as pd

from lvmodels.inference.estimates import Estimates
from lvmodels.io.saving.archive import Archive, writing
from lvmodels.io.saving.problems import read_problem, write_problem, write_used_rows
from lvmodels.io.saving.values import decode_numbers, encode_numbers
from lvmodels.specification import Specification


def save_fit(fit: Estimates, path: str | Path, include_data: bool = False) -> None:
    """See `Fit.save`."""
    with writing(path, "fit") as archive:
        write_fit(archive, fit)
        if include_data:
            write_used_rows(archive, fit.problem)


def write_fit(archive: Archive, fit: Estimates) -> None:
    """The members of a fit, which a forest has too."""
    write_problem(archive, fit.model, fit.problem, fit.group_sizes)
    archive["fit.json"] = {
        "converged": bool(fit.converged),
        "defects": list(fit.defects),
        "statistic": fit.measures.name,
        "why_untested": fit.why_untested,
        "measures": encode_numbers(fit.measures),
    }
    archive["estimates.npy"] = fit.theta
    archive["covariance.npy"] = fit.covariance.to_numpy()
    archive["residuals.npy"] = fit.residuals.to_numpy()


def read_fit[F: Estimates](
    archive: Archive, fit_class: type[F], model_class: type[Specification]
) -> F:
    """The inverse of `write_fit`, as the classes that users know, which import this module."""
    model, problem, sizes = read_problem(archive, model_class)
    saved, codebook = archive["fit.json"], problem.codebook
    fit = fit_class(
        model, problem, archive["estimates.npy"], sizes, saved["converged"], saved["defects"]
    )
    fit.measures = decode_numbers(saved["measures"], saved["statistic"])
    fit.measures.attrs["why_untested"] = saved.get("why_untested", "")
    fit.covariance_values = archive["covariance.npy"]
    items = rows = pd.Index(codebook.variables)
    if codebook.group_labels:
        rows = pd.MultiIndex.from_product([codebook.group_labels, items], names=["group", "item"])
    fit.residuals = pd.DataFrame(archive["residuals.npy"], rows, items)
    return fit
