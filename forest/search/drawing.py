"""Random split selection: which covariates compete at a node, in each tree that reaches it."""

import numpy as np

from forest.settings import Settings
from lvmodels.arrays import Floats, Ints, kernel

NO_WINNER = -1

# A subgroup is reached by a lucky first split followed by the right ones. So under "auto" a tree
# draws one covariate with probability _EXPLORATION ** depth, and otherwise lets all compete.
_EXPLORATION = 0.3


def luck(settings: Settings, n_trees: int, rng: np.random.Generator) -> Floats:
    """For each tree, a number that decides how many compete, then one for each covariate."""
    return rng.random((n_trees, 1 + len(settings.covariates)))


class Draw:
    """Each tree's random order of the covariates, and how many from its front compete."""

    def __init__(self, settings: Settings, depth: int, luck: Floats) -> None:
        n_covariates = len(settings.covariates)
        self.order, self.is_blind = luck[:, 1:].argsort(axis=1), settings.draw_from == "all"
        if settings.n_drawn == "auto":
            self.n_drawn = np.where(luck[:, 0] < _EXPLORATION**depth, 1, n_covariates)
            self.most_drawn = int(self.n_drawn.max())
        else:
            self.most_drawn = min(int(settings.n_drawn or n_covariates), n_covariates)
            self.n_drawn = np.full(len(luck), self.most_drawn)

    def to_test(self) -> Ints:
        """The covariates whose tests some tree needs."""
        drawn = self.order[:, : self.most_drawn] if self.is_blind else self.order[0]
        return np.bincount(drawn.ravel()).nonzero()[0]

    def n_tests(self, log_p: Floats) -> int:
        """How many tests one tree's decision rests on."""
        return self.most_drawn if self.is_blind else int(np.count_nonzero(np.isfinite(log_p)))

    def winners(self, log_p: Floats, log_level: float) -> Ints:
        """Each tree's least stable competitor, if any has a log p-value below the level."""
        return _winners(self.order, self.n_drawn, self.is_blind, log_p, log_level)


@kernel
def _winners(order: Ints, n_drawn: Ints, is_blind: bool, log_p: Floats, log_level: float) -> Ints:
    winners = np.empty(len(order), np.int64)
    for tree in range(len(order)):
        winners[tree], lowest, n_seen = NO_WINNER, log_level, 0
        for c in order[tree]:
            n_seen += is_blind or log_p[c] < log_level
            if n_seen <= n_drawn[tree] and log_p[c] < lowest:
                winners[tree], lowest = c, log_p[c]
    return winners
