"""Plausible values from a fit, whose parameters are drawn from their sampling distribution."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from lvmodels.data.codebook import sampling_design
from lvmodels.errors import FitError, ModelError
from lvmodels.estimation.defects import defects
from lvmodels.inference.estimates import Estimates
from lvmodels.linalg import correlations
from lvmodels.scoring import plausible
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.predictors import names_of
from lvmodels.scoring.regression import RegressionCalibration, calibrated
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_MOST_TRIES = 200  # for each admissible draw


def plausible_values(
    fit: Estimates,
    n: int,
    data: pd.DataFrame | None,
    condition_on: str | Sequence[str],
    within_group: bool,
    rng: np.random.Generator,
) -> xr.DataArray:
    """See `Fit.plausible_values`."""
    if not isinstance(n, int | np.integer) or n < 1:
        raise ModelError(f"The number of plausible values must be 1 or more, not {n!r}.")
    if not fit.model.structure.has_scale:
        raise ModelError("This is a path model without factors, so there is nothing to draw.")
    if not (fit.converged and fit.admissible):
        raise FitError(f"{fit.status} It gives no plausible values.")
    if isinstance(fit.calibration, RegressionCalibration) and fit.calibration.biasing_terms.any():
        raise ModelError(
            "A covariate acts on an item directly, which plausible values cannot allow for. Read "
            "its effect on the factor from `parameters`, or use group= with group_partial."
        )
    problem = fit.problem
    data = problem.data if data is None else data
    columns = names_of([*names_of(condition_on), *fit.model.covariates])
    weights, cluster = (
        name if name in data else None for name in (problem.weights, problem.cluster)
    )
    calibrations, design = _calibrations(fit, n, rng), sampling_design(data, weights, cluster)
    values = plausible.plausible_values(
        calibrations, data, "group", within_group, columns, rng, *design
    )
    return values.assign_attrs({k: v for k, v in (("weights", weights), ("cluster", cluster)) if v})


def _calibrations(fit: Estimates, n: int, rng: np.random.Generator) -> list[Calibration]:
    """Normal draws about the estimates, less any that describe no population."""
    problem, cov = fit.problem, fit.covariance.to_numpy()
    if np.isnan(cov).any():
        raise FitError("Some parameters have no standard error, so they cannot be drawn.")
    variances, axes = np.linalg.eigh(correlations(cov))
    root = np.sqrt(cov.diagonal())[:, None] * (axes * np.sqrt(variances.clip(0)) @ axes.T)
    layout, drawn = problem.layout, []
    for _ in range(_MOST_TRIES * n):
        theta = fit.theta + root @ rng.standard_normal(len(root))
        if all(_is_possible(layout, m) for m in layout.all_matrices(theta)):
            drawn.append(
                calibrated(problem.codebook, layout, theta, fit.group_sizes, problem.unlinked)
            )
        if len(drawn) == n:
            return drawn
    raise FitError(
        "The parameters are too uncertain for their normal approximation, nearly all of which is "
        "inadmissible. Merge rare categories, or draw plausible values from model.sample(data)."
    )


def _is_possible(layout: Layout, m: Matrices) -> bool:
    is_cumulative = np.array([family.is_cumulative for family in layout.items.families])
    ordered = layout.items.has_cut[:, 1:] & is_cumulative[:, None]
    return not (np.diff(m.thresholds)[ordered] <= 0).any() and not defects(layout, m)
