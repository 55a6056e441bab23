"""How reliable the sum of each factor's items is: omega in its forms, and alpha."""

from functools import cache

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.errors import FitError, ModelError
from lvmodels.graphs.structure import factor_moments
from lvmodels.inference.estimates import Estimates
from lvmodels.likelihood.curves import category_chances
from lvmodels.spec.matrices import Matrices

_NODES, _ORDERS = np.linspace(-8, 8, 161), 48
_NOISE = 0.25  # the share of a covarying residual that its item keeps


def omegas(fit: Estimates) -> pd.DataFrame:
    """See `Fit.sum_reliability`; this lacks alpha, and needs no rows."""
    return _labelled(fit, [scales.omegas() for scales in _scales(fit)])


def sum_reliability(fit: Estimates) -> pd.DataFrame:
    """See `Fit.sum_reliability`."""
    by_group = []
    for g, scales in enumerate(_scales(fit)):
        alpha = np.full(len(scales.signs), np.nan)
        if fit.problem.has_data:
            sample = fit.problem.sample
            rows = sample.group_rows[g]
            values = sample.values[rows][:, : scales.signs.shape[1]]
            alpha = _alpha(values, sample.weights[rows], scales.signs)
        counts = {
            "items": (scales.signs != 0).sum(axis=1),
            "reversed": (scales.signs < 0).sum(axis=1),
        }
        by_group.append(counts | {"alpha": alpha} | scales.omegas())
    table = _labelled(fit, by_group)
    return table if fit.calibration.codebook.categories else table.iloc[:, :-2]


class _Scales:
    """One group's sums: for each factor, of the items that it moves, keyed in its direction."""

    def __init__(self, items: Items, m: Matrices, asked: np.ndarray) -> None:
        self.items, self.m = items, m
        self.mean, cov = factor_moments(m)
        #: Factors x items: what one SD of the factor adds to the item's latent response.
        self.effects = (m.loadings @ m.reach() * np.sqrt(cov.diagonal())).T * asked
        self.signs, self.common = np.sign(self.effects), m.loadings @ cov @ m.loadings.T

    def omegas(self) -> dict[str, Floats]:
        """The shares due to the factor and to all factors, of the answers and latent responses."""
        m, items = self.m, self.items
        parts = self.effects[:, :, None] * self.effects[:, None], self.common
        total = self.common + m.residual_cov * np.outer(items.link_sd, items.link_sd)
        shares = latent = [self._share(part, total) for part in parts]
        if items.any_ordinal:
            *of_answers, total = self._of_answers(*parts)
            shares = [self._share(part, total) for part in of_answers]
        # Partial credit and guessing items are no cuts of a latent response.
        lacking = np.array([f.is_ordinal and not f.is_cumulative for f in items.families])
        latent = [np.where(self.signs[:, lacking].any(axis=1), np.nan, share) for share in latent]
        names = "omega", "omega_total", "omega_latent", "omega_total_latent"
        return dict(zip(names, (*shares, *latent), strict=True))

    def _share(self, part: Floats, total: Floats) -> Floats:
        true, whole = (np.vecdot(self.signs, np.matvec(cov, self.signs)) for cov in (part, total))
        return true / np.where(whole > 0, whole, np.nan)

    def _of_answers(self, *parts: Floats) -> list[Floats]:
        """The answers' covariances due to each part, and then in all (Green and Yang, 2009).

        By Mehler's expansion, they follow from the Hermite coefficients of each expected answer
        along the item's own predictor, which takes in most of a residual that covaries.
        """
        m, items, (weights, hermite) = self.m, self.items, _hermite()
        covaries = np.count_nonzero(m.residual_cov, axis=1) > 1
        noise = m.residual_var * np.where(covaries, _NOISE, 1.0)
        noise = noise.clip(1e-6 * self.common.diagonal()) * items.ordinal
        predictors = self.common + m.residual_cov - np.diag(noise)
        sd, noisy = np.sqrt(predictors.diagonal().clip(1e-12)), m._replace(residual_var=noise)
        coefficients, variances = np.zeros((len(sd), _ORDERS)), sd**2
        coefficients[:, 0] = sd
        for j in np.flatnonzero(items.ordinal).tolist():
            chances = category_chances(items, noisy, j, m.loadings[j] @ self.mean + sd[j] * _NODES)
            numbers = np.arange(len(chances))
            curve, shares = numbers @ chances, chances @ weights
            coefficients[j] = hermite @ (curve * weights)
            # The last term takes all that later ones hold, which a steep curve needs.
            rest = weights @ (curve - weights @ curve) ** 2 - (coefficients[j, :-1] ** 2).sum()
            coefficients[j, -1] = np.sqrt(np.maximum(rest, 0.0))
            variances[j] = shares @ numbers**2 - (shares @ numbers) ** 2
        products = coefficients.T[:, :, None] * coefficients.T[:, None]
        covariances = []
        for part in (*parts, predictors):
            rho, series = part / np.outer(sd, sd), np.zeros_like(part)
            for term in products[::-1]:
                series = (series + term) * rho
            covariances.append(series)
        np.fill_diagonal(covariances[-1], variances)
        return covariances


@cache
def _hermite() -> tuple[Floats, Floats]:
    """The nodes' weights, and the orthonormal polynomials from the first order on."""
    weights, norms = np.exp(-(_NODES**2) / 2), np.sqrt(np.cumprod(np.arange(1.0, _ORDERS + 1)))
    polynomials = np.polynomial.hermite_e.hermevander(_NODES, _ORDERS)[:, 1:] / norms
    return weights / weights.sum(), polynomials.T


def _alpha(values: Floats, weights: Floats, signs: Floats) -> Floats:
    """From the covariances of those who answered each pair; NaN if nobody did."""
    given = ~np.isnan(values)
    answers, weighted = np.where(given, values, 0.0), given.T * weights
    with np.errstate(all="ignore"):
        answers -= given * np.nan_to_num(weights @ answers / weighted.sum(axis=1))
        sizes, sums = weighted @ given, weighted @ answers
        cov = (answers.T * weights @ answers - sums * sums.T / sizes) / sizes
        pairs = signs[:, :, None] * signs[:, None]
        cov, k = np.where(pairs != 0, pairs * cov, 0.0), np.count_nonzero(signs, axis=1)
        return k / (k - 1) * (1 - np.linalg.trace(cov) / cov.sum(axis=(1, 2)))


def _scales(fit: Estimates) -> list[_Scales]:
    if not fit.model.structure.has_scale:
        raise ModelError("This is a path model without factors, so it has no reliability.")
    if not fit.admissible:
        raise FitError(f"Inadmissible estimates give no reliability: {'; '.join(fit.defects)}.")
    codebook = fit.calibration.codebook
    return [
        _Scales(codebook.items, m, np.array([name not in unasked for name in codebook.names]))
        for m, unasked in zip(fit.calibration.groups, codebook.unasked, strict=True)
    ]


def _labelled(fit: Estimates, by_group: list[dict[str, Floats]]) -> pd.DataFrame:
    index = pd.Index(fit.calibration.factors, name="factor")
    if labels := fit.problem.codebook.group_labels:
        index = pd.MultiIndex.from_product([index, labels], names=["factor", "group"])
    columns = {name: np.ravel([group[name] for group in by_group], "F") for name in by_group[0]}
    return pd.DataFrame(columns, index)
