"""Good fits that chance explains."""

import numpy as np

from forest import LVForest
from simulations import designs


def test_good_fits_are_put_down_to_chance_where_the_model_misfits_everywhere():
    survey = designs.misfit(np.random.default_rng(1), n=6000)
    guarded, unguarded = (
        LVForest(survey.model, survey.covariates, seed=1, **options).fit(survey.data)
        for options in ({}, {"confidence": 0})
    )
    assert guarded.subgroups.empty and not unguarded.subgroups.empty
    assert guarded.scores()["eta"].notna().all()
