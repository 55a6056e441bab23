"""Settings that are refused."""

import pytest

import lvmodels as lv
from forest import LVForest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["agee"]}, "agee"),
        ({"covariates": ["y1"]}, "item"),
        ({"covariates": []}, "covariate"),
        ({"n_trees": 0}, "n_trees"),
        ({"subsample": 1.5}, "subsample"),
        ({"anchors": ["y9"]}, "y9"),
        ({"parameters": "item"}, "'items'"),
    ],
)
def test_bad_settings_are_named(biased, options, message):
    with pytest.raises(lv.LVError, match=message):
        LVForest(biased.model, **{"covariates": ["age"]} | options).fit(biased.data)
