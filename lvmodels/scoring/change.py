"""Scores of the change in a trait between waves."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from lvmodels.scoring.calibration import Calibration


def change_scores(
    calibration: Calibration, baselines: Mapping[str, str], data: pd.DataFrame
) -> pd.DataFrame:
    """The posterior mean and SD of each later wave's factor less its baseline's.

    Errors in two waves' scores correlate, so the differences are made factors and scored as such.
    """
    place = list(calibration.factors).index
    to_changes = np.eye(len(calibration.factors))
    for later, first in baselines.items():
        to_changes[place(later), place(first)] = -1
    m = calibration.groups[0].solved()
    changed = m._replace(
        loadings=m.loadings @ np.linalg.inv(to_changes),
        factor_cov=to_changes @ m.factor_cov @ to_changes.T,
        factor_means=to_changes @ m.factor_means,
    )
    scores = replace(calibration, groups=[changed]).scores(data)
    return scores[[name for later in baselines for name in (later, f"{later}_se")]]
