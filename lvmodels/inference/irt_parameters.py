"""Functions of the estimates, with standard errors by the delta method."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats
from lvmodels.errors import ModelError
from lvmodels.graphs.structure import factor_moments
from lvmodels.inference.estimates import Estimates
from lvmodels.scoring.regression import measurement
from lvmodels.spec.matrices import Matrices


def irt_parameters(fit: Estimates) -> pd.DataFrame:
    """Each ordinal item's discrimination and locations; see `Fit.irt_parameters`."""
    layout, codebook, factors = fit.problem.layout, fit.calibration.codebook, fit.model.factors
    items, loads = codebook.items, np.any([m.loadings for m in fit.calibration.groups], axis=0)
    if not items.any_ordinal:
        raise ModelError("Discrimination and location describe ordinal items; this model has none.")
    if (crossed := items.ordinal & (loads.sum(axis=1) > 1)).any():
        raise ModelError(
            f"Item {items.names[crossed.argmax()]!r} loads on several factors, so it has no single "
            "location. Read its loadings and thresholds in `parameters`."
        )
    width = max(items.n_categories) - 1
    names = ["location"] if width == 1 else [f"location{k + 1}" for k in range(width)]

    def extras(m: Matrices) -> list[dict[str, float]]:
        return [family.readable(row) for family, row in zip(items.families, m.extras, strict=True)]

    extra_names = list(
        dict.fromkeys(name for row in extras(fit.calibration.groups[0]) for name in row)
    )

    def form(m: Matrices) -> Floats:
        loading = m.loadings.sum(axis=1, keepdims=True)
        cuts = np.where(items.has_cut, m.thresholds - m.intercepts[:, None], np.nan)
        columns = [loading / np.sqrt(m.residual_var)[:, None], cuts[:, :width] / loading]
        if extra_names:
            columns.append([[row.get(name, np.nan) for name in extra_names] for row in extras(m)])
        return np.hstack(columns)

    frames = []
    for g in range(1 if fit.calibration.has_invariant_items else layout.n_groups):
        columns = ["discrimination", *names, *extra_names]
        frame = _table(fit, g, form, columns, pd.Index(items.names, name="item"))
        if not codebook.is_graded:
            frame.insert(0, "family", items.family_names)
        frame.insert(0, "factor", np.array(factors)[loads.argmax(axis=1)])
        frames.append(frame[items.ordinal & fit.calibration.groups[g].loadings.any(axis=1)])
    if len(frames) == 1:
        return frames[0]
    return pd.concat(frames, keys=codebook.group_labels, names=["group"])


def latent_moments(fit: Estimates) -> pd.DataFrame:
    """By factor and group: the factor's mean and SD, with standard errors."""

    def moments(m: Matrices) -> Floats:
        mean, cov = factor_moments(m)
        return np.column_stack([mean, np.sqrt(cov.diagonal())])

    labels = fit.problem.codebook.group_labels or ["all"]
    index = pd.Index(fit.model.factors, name="factor")
    frames = [_table(fit, g, moments, ["mean", "sd"], index) for g in range(len(labels))]
    rows = pd.MultiIndex.from_product([index, labels], names=["factor", "group"])
    return pd.concat(frames, keys=labels).swaplevel().reindex(rows)


def _table(
    fit: Estimates,
    group: int,
    function: Callable[[Matrices], Floats],
    names: list[str],
    index: pd.Index,
) -> pd.DataFrame:
    """A function of one group's matrices, each of its columns followed by its standard error."""
    layout = fit.problem.layout
    columns = layout.placements[group].columns

    def at_values(theta: Floats) -> Floats:
        return function(measurement(layout, layout.matrices(theta, group)))

    cov = fit.covariance.to_numpy()[np.ix_(columns, columns)]
    undetermined, cov = np.isnan(cov.diagonal()), np.nan_to_num(cov)
    with np.errstate(all="ignore"):  # a negative variance has no root
        estimates = at_values(fit.theta)
        slopes = np.empty((len(columns), *estimates.shape))
        for at, column in enumerate(columns):
            step = np.zeros(layout.n_free)
            step[column] = 1e-6 * (abs(fit.theta[column]) + np.sqrt(abs(cov[at, at]))) or 1e-6
            up, down = (at_values(fit.theta + s) for s in (step, -step))
            slopes[at] = (up - down) / (2 * step[column])
        errors = np.sqrt((slopes * np.tensordot(cov, slopes, 1)).sum(axis=0))
    errors[slopes[undetermined].any(axis=0)] = np.nan
    both = np.stack([estimates, errors], axis=2).reshape(len(index), -1)
    return pd.DataFrame(both, index, [name + end for name in names for end in ("", "_se")])
