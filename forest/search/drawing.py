"""Random split selection: which covariates compete at a node, in each tree that reaches it."""

import numpy as np

from forest.settings import Settings
from lvmodels.arrays import Floats, Ints

NO_WINNER = -1

# A subgroup is reached by a lucky first split followed by the right ones. So under "auto" a tree
# draws one covariate with probability _EXPLORATION ** depth, and otherwise lets all compete.
_EXPLORATION = 0.3


class Draw:
    """Each tree's random order of the covariates, and how many from its front compete."""

    def __init__(self, settings: Settings, n_trees: int, depth: int, seed: tuple[int, ...]) -> None:
        n_covariates = len(settings.covariates)
        luck = np.random.default_rng(seed).random((n_trees, n_covariates + 1))
        self.order, self.is_blind = luck[:, 1:].argsort(axis=1), settings.draw_from == "all"
        if settings.n_drawn == "auto":
            self.n_drawn = np.where(luck[:, :1] < _EXPLORATION**depth, 1, n_covariates)
        else:
            self.n_drawn = np.array([[min(int(settings.n_drawn or n_covariates), n_covariates)]])

    def to_test(self) -> Ints:
        """The covariates whose tests some tree needs."""
        drawn = self.order[:, : self.n_drawn.max()] if self.is_blind else self.order[0]
        return np.bincount(drawn.ravel()).nonzero()[0]

    def n_tests(self, log_p: Floats) -> int:
        """How many tests one tree's decision rests on."""
        return int(self.n_drawn.max() if self.is_blind else np.isfinite(log_p).sum())

    def winners(self, log_p: Floats) -> Ints:
        """Each tree's least stable competitor. `log_p` is infinite for the stable covariates."""
        ordered = log_p[self.order]
        place = np.arange(1, len(log_p) + 1) if self.is_blind else (ordered < np.inf).cumsum(axis=1)
        ordered = np.where(place <= self.n_drawn, ordered, np.inf)
        trees, best = np.arange(len(ordered)), ordered.argmin(axis=1)
        return np.where(ordered[trees, best] < np.inf, self.order[trees, best], NO_WINNER)
