"""Analyses of plausible values, pooled by Rubin's rules."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from lvmodels.arrays import Floats, Ints
from lvmodels.data.codebook import sampling_design
from lvmodels.data.responses import sum_by
from lvmodels.errors import DataError, ModelError, require_choice
from lvmodels.linalg import column_basis
from lvmodels.scoring.densities import tail_shares
from lvmodels.scoring.predictors import names_of, terms


def pool_regression(
    values: xr.DataArray,
    data: pd.DataFrame,
    predictors: str | Sequence[str],
    factor: str | None = None,
    interval: float = 0.95,
    *,
    weights: str | None = None,
    cluster: str | None = None,
) -> pd.DataFrame:
    """Regress a factor's plausible values on columns of the data, and pool the results.

    Parameters
    ----------
    values
        From any `plausible_values`.
    data
        The rows that they were drawn for, or some of them. Incomplete rows are left out.
    predictors
        Numbers enter linearly, and anything else as contrasts with its first level. Each must be
        a column that the values were conditioned on, or its effect would be attenuated.
    factor
        Needed if there are several.
    interval
        The coverage of `lower` and `upper`.
    weights, cluster
        Columns of sampling weights and cluster labels; by default those of the values' fit.

    Returns
    -------
    A row per term, as from `rubin`. Standard errors allow for unequal residual variances.
    """
    predictors, known = names_of(predictors), names_of(values.attrs.get("conditioned_on", []))
    if unknown := [name for name in predictors if name not in known]:
        raise ModelError(
            f"These plausible values were not conditioned on {unknown}, whose effects would be "
            f"attenuated. Draw them again with condition_on={predictors}."
        )
    factors = values["factor"].to_numpy().tolist()
    factor = factors[0] if factor is None and len(factors) == 1 else factor
    require_choice("factor", factor, factors)
    outcomes = _aligned(values.sel(factor=factor), data)
    complete = np.isfinite(outcomes).all(axis=1) & data[predictors].notna().all(axis=1).to_numpy()
    weight, clusters = sampling_design(
        data, weights or values.attrs.get("weights"), cluster or values.attrs.get("cluster")
    )
    weight = np.ones(len(data)) if weight is None else weight
    complete &= weight > 0
    design, outcomes = terms(data[complete], predictors), outcomes[complete]
    n, k = design.shape
    centred = design.to_numpy() - np.r_[0, design.mean().to_numpy()[1:]]
    if n <= k or column_basis(centred).shape[1] < k:
        raise DataError(f"The terms {list(design)} are collinear in the {n} complete rows.")
    root = np.sqrt(weight[complete])[:, None]
    clusters = None if clusters is None else clusters[complete]
    estimates, variances, df = _regression(design.to_numpy() * root, outcomes * root, clusters)
    return rubin(pd.DataFrame(estimates.T, columns=design.columns), variances.T, df, interval)


def _regression(
    design: Floats, outcomes: Floats, cluster: Ints | None
) -> tuple[Floats, Floats, int]:
    """Terms x outcomes: the estimates and their sandwich variances; and the degrees of freedom."""
    (n, k), sizes = design.shape, np.linalg.norm(design, axis=0)
    influence = np.linalg.pinv(design / sizes) / sizes[:, None]
    estimates = influence @ outcomes
    residuals = outcomes - design @ estimates
    if cluster is None:
        leverage = (design * influence.T).sum(axis=1, keepdims=True)
        return estimates, influence**2 @ (residuals**2 / np.maximum(1 - leverage, 1e-12)), n - k
    totals = np.array([sum_by(residuals * each[:, None], cluster) for each in influence])
    if (m := totals.shape[1]) < 2:
        raise DataError("The complete rows are all in one cluster, which gives no standard error.")
    return estimates, (totals**2).sum(axis=1) * m / (m - 1) * (n - 1) / (n - k), m - 1


def rubin(
    estimates: pd.DataFrame | Floats,
    variances: pd.DataFrame | Floats,
    df: float = np.inf,
    interval: float = 0.95,
) -> pd.DataFrame:
    """Pool any analysis that was repeated on each plausible value.

    Parameters
    ----------
    estimates, variances
        Plausible values x quantities: the estimates and their squared standard errors.
    df
        One analysis's degrees of freedom, for Barnard and Rubin's adjustment.
    interval
        The coverage of `lower` and `upper`.

    Returns
    -------
    A row per quantity: est, se, df, pvalue, lower, upper, and missing_share, the share of the
    estimate's variance that comes from not observing the trait.
    """
    frame = pd.DataFrame(estimates)
    m = len(frame)
    if m < 2:
        raise ModelError("Pooling needs at least two plausible values.")
    est, between = frame.to_numpy().mean(axis=0), (1 + 1 / m) * frame.to_numpy().var(axis=0, ddof=1)
    total = np.reshape(np.asarray(variances), frame.shape).mean(axis=0) + between
    share, se = between / total, np.sqrt(total)
    observed_df = df * (1 - 2 / (df + 3)) * (1 - share)
    with np.errstate(divide="ignore"):
        pooled_df = 1 / (share**2 / (m - 1) + 1 / observed_df)
    half = special.stdtrit(pooled_df, tail_shares(interval)[1]) * se
    columns = {
        "est": est,
        "se": se,
        "df": pooled_df,
        "pvalue": 2 * special.stdtr(pooled_df, -np.abs(est) / se),
        "lower": est - half,
        "upper": est + half,
        "missing_share": share,
    }
    return pd.DataFrame(columns, frame.columns)


def _aligned(values: xr.DataArray, data: pd.DataFrame) -> Floats:
    """The data's rows x plausible values."""
    people, wanted = values.indexes["person"], data.index.to_flat_index()
    by_person = values.transpose("person", "draw").to_numpy()
    if people.equals(wanted):
        return by_person
    if not people.is_unique or (places := people.get_indexer(wanted)).min(initial=0) < 0:
        raise DataError("The data's index does not identify people who have plausible values.")
    return by_person[places]
