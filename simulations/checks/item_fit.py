"""How often the tests of items, pairs and people reject a true model, at the 5% level.

1,000 people answer 12 graded or 20 binary items. Answers are complete; or 3% are missing at random;
or under skip logic, half of those with a low first answer skip the last four items.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study

REPLICATIONS = 100

_CUTS = {"graded": (12, [-1.5, -0.5, 0.5, 1.5]), "binary": (20, [0.0])}
_CONDITIONS = [{"items": k, "gaps": g} for k in _CUTS for g in ("none", "random", "skip")]


def _draw(rng: np.random.Generator, items: str, gaps: str) -> pd.DataFrame:
    p, cuts = _CUTS[items]
    predictor = rng.uniform(1, 2, p) * rng.normal(size=(1000, 1)) - rng.uniform(-1.2, 1.2, p)
    answers = 1.0 * np.searchsorted(cuts, predictor + rng.logistic(size=predictor.shape))
    if gaps == "random":
        answers[rng.random(answers.shape) < 0.03] = np.nan
    if gaps == "skip":
        answers[(answers[:, 0] < len(cuts) / 2) & (rng.random(len(answers)) < 0.5), -4:] = np.nan
    return pd.DataFrame(answers).add_prefix("y")


def _tests(data: pd.DataFrame) -> pd.DataFrame:
    fit = lv.grm(list(data)).fit(data)
    tables = {"items": fit.item_fit(), "pairs": fit.local_dependence(), "people": fit.person_fit()}
    rates = {name: (table["pvalue"].dropna() < 0.05).mean() for name, table in tables.items()}
    return pd.DataFrame({"test": list(rates), "rejects": list(rates.values())})


STUDY = Study(_draw, {"fit": _tests}, _CONDITIONS)


def summarise(results: Results) -> pd.DataFrame:
    """A row per condition, and a column per test."""
    return results.table.pivot_table("rejects", STUDY.factors, "test", sort=False)
