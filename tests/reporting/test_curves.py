"""Item and information curves, and their plots."""

from io import BytesIO

import pandas as pd
from numpy.testing import assert_allclose
from scipy import special

import lvmodels as lv
from lvmodels.generating.population import population
from lvmodels.reporting import curves
from two_groups import ITEMS, survey


def test_curves_and_information_follow_the_two_parameter_formulas():
    table = pd.DataFrame({"a": [1.5, 0.8], "b": [0.5, -1.0]}, ["p", "q"])
    calibration = lv.from_item_parameters(table)
    chance = curves.item_curves(calibration, "p")[1]
    assert_allclose(chance, special.expit(1.5 * (chance.index - 0.5)))
    assert_allclose(curves.information(calibration, "theta")["p"], 1.5**2 * chance * (1 - chance))


def test_a_numeric_items_information_is_its_squared_loading_over_its_residual_variance():
    calibration = population(lv.Model("f =~ a + 2*b; b ~~ 0.5*b"), 1)
    assert_allclose(curves.information(calibration, "f")["b"], 8.0)


def test_plots_show_labels_as_text_and_leave_pyplot_alone():
    from matplotlib import pyplot

    label, open_before = r"$\nonsense{$", pyplot.get_fignums()
    data = survey(ITEMS[:3], n=150)[1].rename(columns={"a": label})
    data["group"] = data["group"].cat.rename_categories(["_x", label])
    syntax = f"`{label}f` =~ `{label}` + b + c + d"
    fit = lv.Model(syntax, ordered=[label, "b", "c"], group="group").fit(data)
    for figure in (fit.plot_items(), fit.plot_information(), fit.consistency().plot()):
        figure.savefig(BytesIO(), format="svg")  # mathtext would fail on the label
        assert len(figure.legends[0].get_texts()) == 2
    assert pyplot.get_fignums() == open_before
