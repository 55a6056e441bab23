"""Why nothing fits, where the subgroups are stable but the model is wrong in them all."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from forest.scoring.ensemble import Ensemble
from lvmodels.partition import Amendment, best_amendment, residual_pairs

_NEARLY_ALL = 0.9  # of the people in the leaves whose fit was tested
_PAIRS_SHOWN = 5


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The model misfits within the subgroups, so no covariate is to blame. It prints as advice.

    Attributes
    ----------
    n_misfitting, n_tested, rmsea
        The stable leaves that failed the check of fit, all that had it, and their median RMSEA.
    pairs
        The items with the largest `residual` correlations under the model for everyone.
    amendment
        The `kind` of cause, its `items` and the `line`. None if the model has no room for one.
    """

    n_misfitting: int
    n_tested: int
    rmsea: float
    pairs: pd.DataFrame
    amendment: Amendment | None

    @property
    def line(self) -> str:
        """The line to add to the model's syntax; empty if there is none."""
        return self.amendment.line if self.amendment else ""

    @property
    def explanation(self) -> str:
        """The advice, up to the line."""
        which = f"{self.n_misfitting:,} of the {self.n_tested:,} stable leaves"
        pairs = ", ".join(f"{a} and {b} ({r:+.2f})" for a, b, r in self.pairs.to_numpy())
        text = (
            "The cause of the misfit is the model, not the covariates: it misfits, or fits only "
            f"by luck, in {'every stable leaf' if self.n_misfitting == self.n_tested else which} "
            f"(median RMSEA {self.rmsea:.3f}). The largest residual correlations are between "
            f"{pairs}."
        )
        if not self.amendment:
            return f"{text} The model has too few items to allow for them."
        kind, items, _ = self.amendment
        keyed = "are keyed against the others, and " * (kind == "wording")
        cause = f"{', '.join(items[:-1])} and {items[-1]} {keyed}share more than the trait."
        return f"{text} {cause} Try adding this line to the model:"

    def __repr__(self) -> str:
        return f"{self.explanation}\n{self.line}".rstrip()


def diagnose(ensemble: Ensemble) -> Diagnosis | None:
    """See `GrownForest.diagnosis`."""
    trees, root = ensemble.trees, ensemble.root
    tested = [leaf for leaf in trees.leaves if leaf.fit.test and leaf.fit.test.df > 0]
    misfits = np.array([leaf.fit.verdict in ("misfit", "chance") for leaf in tested], bool)
    people = np.array([len(leaf.trees) * trees.nodes[leaf.node].n for leaf in tested])
    if not misfits.any() or people[misfits].sum() < _NEARLY_ALL * people.sum():
        return None
    if not root.measures["rmsea"] > ensemble.settings.rmsea:
        return None  # the leaves are too small to show the fit that everyone together does
    rmsea = float(np.median([leaf.fit.test.rmsea for leaf in tested if leaf.fit.test]))
    pairs = residual_pairs(root).head(_PAIRS_SHOWN)
    return Diagnosis(int(misfits.sum()), len(tested), rmsea, pairs, best_amendment(root))
