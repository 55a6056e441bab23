"""Which way a factor points."""

import numpy as np
import pytest

import lvmodels as lv
from lvmodels.estimation.start import start_values

SYNTAX = "f =~ a + b + c + d"


def loadings(fit, item):
    return fit.parameters.query("op == '=~' and rhs == @item")["est"]


@pytest.mark.parametrize(("ordered", "estimator"), [(False, "ml"), (True, "ml"), (True, "wlsmv")])
@pytest.mark.parametrize("first", [-0.1, 0, 0.1])
def test_a_first_item_that_hardly_loads_does_not_turn_the_factor(first, ordered, estimator):
    data = lv.Model(f"f =~ {first}*a + b + c + d", ordered=ordered).simulate(800, seed=1)
    fit = lv.Model(SYNTAX, ordered=ordered, std_lv=True).fit(data, estimator)
    assert loadings(fit, "b").item() > 0.5
    # Chains keep the direction of their start.
    layout = fit.problem.layout
    assert layout.matrices(start_values(layout, fit.problem.sample)).loadings[1, 0] > 0


def test_a_reversed_first_item_that_clearly_loads_still_decides(bfi):
    fit = lv.Model("f =~ A1 + A2 + A3 + A4 + A5", std_lv=True).fit(bfi)
    assert loadings(fit, "A1").item() > 0 > loadings(fit, "A2").item()


def test_groups_point_the_same_way_though_their_first_items_disagree():
    truth = lv.Model("f =~ c(0.5, -0.5, 0)*a + b + c + d", group="g")
    data = truth.simulate(dict.fromkeys("xyz", 300), seed=1)
    fit = lv.Model(SYNTAX, std_lv=True, group="g", group_equal=[]).fit(data)
    assert (loadings(fit, "b") > 0.5).all()


def test_a_second_order_factor_rises_with_its_first_clear_factor():
    lower = "; ".join(f"{f} =~ {f}1 + {f}2 + {f}3" for f in "pqrs")
    data = lv.Model(f"{lower}; g =~ -0.1*p + q + r + s").simulate(1000, seed=1)
    fit = lv.Model(f"{lower}; g =~ p + q + r + s", std_lv=True).fit(data)
    assert np.sign(fit.parameters.query("lhs == 'g' and op == '=~'")["est"]).tolist() == [
        -1,
        1,
        1,
        1,
    ]
