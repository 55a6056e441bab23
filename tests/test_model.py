"""What a model refuses to fit."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from six_items import SYNTAX, sample


@pytest.mark.parametrize(
    ("syntax", "options", "fit_options", "message"),
    [
        ("f =~ a + b", {}, {}, "not identified"),
        ("f =~ NA*a + b + c + d", {"ordered": True}, {}, "not identified"),
        (f"{SYNTAX}; f ~ age", {}, {"estimator": "wls"}, "Regressions"),
        (f"{SYNTAX}; a | t1", {}, {}, "not declared ordered"),
        ("f =~ a + b + c; f_se =~ d + e + g", {}, {}, "Rename 'f_se'"),
        (SYNTAX, {"group": "a"}, {}, "both the group and part of the model"),
        (SYNTAX, {"link": "logit"}, {}, "needs ordinal items"),
        (SYNTAX, {"group_equal": ["loadings"]}, {}, "need group="),
        (
            SYNTAX,
            {"ordered": True, "link": "logit"},
            {"estimator": "wlsmv"},
            "needs graded items with link",
        ),
        (f"{SYNTAX}; a ~~ b", {"ordered": True, "link": "logit"}, {}, "Residual covariances"),
        (SYNTAX, {}, {"estimator": "wls", "priors": {"loadings": (1, 1)}}, "need a likelihood"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(syntax, options, fit_options, message):
    with pytest.raises(lv.ModelError, match=message):
        lv.Model(syntax, **options).fit(sample("ordinal"), **fit_options)


def test_twopl_refuses_an_item_that_is_not_binary():
    data = sample("ordinal")
    data[["a", "b"]] = data[["a", "b"]] > 2
    with pytest.raises(lv.DataError, match=r"Item 'c'.*lv\.grm"):
        lv.twopl(list("abc")).fit(data)


def test_a_model_with_nothing_free_is_refused():
    model = lv.Model("f =~ 1*a + 1*b; f ~~ 1*f; a | 0*t1; b | 0*t1", ordered=True)
    with pytest.raises(lv.ModelError, match="fixes every parameter"):
        model.fit(model.simulate(100, seed=1))


def test_a_long_scale_on_fewer_people_than_parameters_is_fitted_unless_it_is_unidentified():
    rng = np.random.default_rng(1)
    latent = rng.normal(size=(150, 1)) + rng.normal(size=(150, 40))
    data = pd.DataFrame(np.digitize(latent, [-1.2, -0.4, 0.4, 1.2])).add_prefix("q")
    fit = lv.grm(list(data), link="probit").fit(data)
    loadings = fit.parameters.query("op == '=~'")
    assert fit.converged and loadings["est"].mean() == pytest.approx(1, abs=0.15)
    assert loadings["se"].mean() == pytest.approx(loadings["est"].std(), rel=0.3)
    assert fit.local_dependence()["z"].isna().all()
    with pytest.raises(lv.FitError, match="150 people and 200 parameters"):
        fit.modification_indices()
    with pytest.raises(lv.ModelError, match="not identified"):
        lv.Model("f =~ NA*" + " + ".join(data), ordered=True).fit(data)
