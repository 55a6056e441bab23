"""How often MLR's tests reject a true model at the 5% level, beside plain ML's.

Six numeric items measure two factors in 500 people. Factors and residuals are skewed, and some
people's all vary more than others'. With `gaps`, 15% of the answers are missing at random. The
`difference` is against a model with a cross-loading and a residual covariance, and `indices` is the
share of the modification indices' p-values.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study, cross

REPLICATIONS = 2000

_PEOPLE, _ITEMS = 500, [f"y{j}" for j in range(1, 7)]
_TRUE = lv.Model("f =~ y1 + y2 + y3; g =~ y4 + y5 + y6")
_FREER = lv.Model(_TRUE.syntax + "; g =~ y1; y2 ~~ y5")


def _draw(rng: np.random.Generator, gaps: bool) -> pd.DataFrame:
    sources = (rng.chisquare(8, (_PEOPLE, 9)) - 8) / 4 * rng.lognormal(0, 0.3, (_PEOPLE, 1))
    values = (sources[:, :1] + sources[:, 1:3]).repeat(3, axis=1) * 0.8 + sources[:, 3:]
    return pd.DataFrame(values, columns=_ITEMS).mask(rng.random(values.shape) < 0.15 * gaps)


def _tests(data: pd.DataFrame) -> dict[str, float]:
    fit = _TRUE.fit(data, "mlr")
    test, difference = fit.solution.test, lv.compare(fit, _FREER.fit(data, "mlr")).iloc[1]
    return {
        "plain_ml": float(test.unscaled > 15.507),  # chi-square's 95% point with 8 df
        "scaled": float(test.pvalue < 0.05),
        "difference": float(difference["pvalue"] < 0.05),
        "indices": (fit.modification_indices()["pvalue"] < 0.05).mean(),
    }


STUDY = Study(_draw, {"tests": _tests}, cross(gaps=[False, True]))


def summarise(results: Results) -> pd.DataFrame:
    """The shares that are rejected."""
    return results.table.groupby("gaps")[["plain_ml", "scaled", "difference", "indices"]].mean()
