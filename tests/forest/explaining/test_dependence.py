"""Parameters along a covariate."""

import pytest


def test_partial_dependence_shows_the_bias_and_the_step(grown):
    by_group = grown.partial_dependence("group").diff().iloc[1]
    assert by_group["y1|t2"] == pytest.approx(-0.8, abs=0.15) and abs(by_group["y2|t2"]) < 0.15
    mean = grown.partial_dependence("age")["eta~1"]
    assert mean[mean.index > 53].mean() - mean[mean.index < 48].mean() == pytest.approx(
        0.6, abs=0.1
    )
