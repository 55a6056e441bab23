"""Plausible values from a forest."""

import pytest


def test_plausible_values_spread_as_the_trait_does(grown):
    draws = grown.plausible_values(4, seed=1)
    assert {"group", "age"} <= set(draws.attrs["conditioned_on"])
    assert draws.var().item() == pytest.approx(
        grown.root.calibration.distributions[0].cov[0, 0], rel=0.05
    )
