"""Graded probit populations with several factors, whose true parameters are known by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, cycle

import numpy as np
import pandas as pd

import lvmodels as lv

#: A parameter's lhs, op and rhs.
type Key = tuple[str, str, str]

LIKERT, BINARY, FLOOR = (-1.0, 0.0, 1.2), (0.3,), (1.2, 2.2, 3.0)
_LOADINGS = (1.2, 0.8, 1.0, 1.4)
_SPECIFIC_LOADINGS = (0.7, 0.9, 0.8)


@dataclass(frozen=True)
class Population:
    """The true values of a model whose factors and residuals have unit variances."""

    truth: dict[Key, float]

    @property
    def model(self) -> lv.Model:
        """The model to fit: zero covariances stay fixed, and all else is free."""
        return self._model([key for key in self.truth if key[1] == "~~" and not self.truth[key]])

    @property
    def standardised_loadings(self) -> dict[Key, float]:
        """The loadings on latent responses with unit variance; no item's factors correlate."""
        loadings = {key: value for key, value in self.truth.items() if key[1] == "=~"}
        variances = {item: 1.0 for _, _, item in loadings}
        for (_, _, item), loading in loadings.items():
            variances[item] += loading**2
        return {key: value / variances[key[2]] ** 0.5 for key, value in loadings.items()}

    def draw(self, n: int, seed: int | np.random.Generator) -> pd.DataFrame:
        """The answers of `n` people."""
        return self._model(fixed=list(self.truth)).simulate(n, seed).astype(float)

    def _model(self, fixed: Sequence[Key]) -> lv.Model:
        lines = (
            f"{lhs} {op} {f'{value}*' * ((lhs, op, rhs) in fixed)}{rhs}"
            for (lhs, op, rhs), value in self.truth.items()
            if op != "|" or (lhs, op, rhs) in fixed
        )
        return lv.Model("\n".join(lines), ordered=True, std_lv=True)


def correlated(
    n_factors: int,
    per_factor: int,
    cuts: Sequence[float] = LIKERT,
    correlation: float = 0.4,
    steepness: float = 1.0,
) -> Population:
    """Each factor has items of its own, and all factors correlate alike."""
    factors, loadings = [f"f{d + 1}" for d in range(n_factors)], cycle(_LOADINGS)
    truth = {
        (factors[j // per_factor], "=~", f"y{j + 1}"): round(steepness * next(loadings), 3)
        for j in range(n_factors * per_factor)
    }
    truth |= {(f, "~~", g): correlation for f, g in combinations(factors, 2)}
    for j in range(n_factors * per_factor):
        shift = 0.2 * (j % 3 - 1)
        truth |= {(f"y{j + 1}", "|", f"t{k}"): round(c + shift, 3) for k, c in enumerate(cuts, 1)}
    return Population(truth)


def bifactor(n_specific: int, per_factor: int, cuts: Sequence[float] = LIKERT) -> Population:
    """A general factor, and uncorrelated specific ones."""
    truth, specific = dict(correlated(n_specific, per_factor, cuts, 0.0).truth), _SPECIFIC_LOADINGS
    for j, key in enumerate([key for key in truth if key[1] == "=~"]):
        factor, _, item = key
        truth["g", "=~", item], truth[key] = truth[key], specific[j % len(specific)]
        truth[factor, "~~", "g"] = 0.0
    return Population(truth)


def with_residual_covariances() -> Population:
    """Two factors of five items, with residual covariances within and between them."""
    pairs = {("y1", "~~", "y2"): 0.4, ("y4", "~~", "y9"): 0.3, ("y6", "~~", "y7"): -0.25}
    return Population(correlated(2, 5).truth | pairs)


def skipping(data: pd.DataFrame, per_factor: int) -> pd.DataFrame:
    """Those in the lower two categories of a factor's first item skip all after its second."""
    data = data.copy()
    for first in range(0, data.shape[1], per_factor):
        data.loc[data.iloc[:, first] <= 2, data.columns[first + 2 : first + per_factor]] = np.nan
    return data
