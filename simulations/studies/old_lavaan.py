"""The scores that lavaan gave when the first paper was written, to explain its Table 3.

For ordinal items, `lavPredict` in lavaan 0.6-15 took loading x factor mean off the thresholds and
still centred the prior on that mean. So its scores lose most of the differences between subgroups.
"""

from copy import copy
from dataclasses import replace

import pandas as pd

from forest import GrownForest, marker_delta_scores
from forest.scoring.ensemble import Ensemble
from lvmodels import Calibration, Fit


def fit_scores(fit: Fit) -> pd.DataFrame:
    """One model's posterior modes, with the mean counted twice."""
    old = copy(fit)
    old.calibration = _mean_counted_twice(fit.calibration)
    return marker_delta_scores(old)


def forest_scores(grown: GrownForest) -> pd.DataFrame:
    """A forest's scores, with the mean counted twice in every leaf."""
    old = copy(grown)
    old.ensemble = _OldEnsemble(grown.settings, grown.root, grown.space, grown.trees, grown.link)
    return old.scores()


class _OldEnsemble(Ensemble):
    def calibration(self, leaf: int) -> Calibration:
        return _mean_counted_twice(super().calibration(leaf))


def _mean_counted_twice(calibration: Calibration) -> Calibration:
    groups = [
        m._replace(thresholds=m.thresholds - (m.loadings @ m.factor_means)[:, None])
        for m in calibration.groups
    ]
    return replace(calibration, groups=groups)
