"""Plausible values from a fit, and regressions on them under a design."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv

ITEMS = [f"y{j}" for j in range(4)]
MODEL = lv.Model(f"f =~ {' + '.join(ITEMS)}")


def people(n=2000, between=0.0):
    """The trait rises by 0.5 with x, and is measured with a reliability of about two thirds."""
    rng, school = np.random.default_rng(1), np.arange(n) // 20
    x = rng.normal(size=n)
    trait = 0.5 * x + rng.normal(0, between, n)[school] + rng.normal(size=n)
    data = pd.DataFrame(trait[:, None] + rng.normal(0, 1.5, (n, 4)), columns=ITEMS)
    return data.assign(x=x, school=school, trait=trait)


@pytest.mark.parametrize("ordered", [False, True])
def test_the_pooled_slope_and_error_are_the_latent_regressions(ordered):
    data = people(1000)
    data[ITEMS] = data[ITEMS].gt(0).astype(int) if ordered else data[ITEMS]
    model = MODEL.replace(ordered=ordered)
    values = model.fit(data).plausible_values(20, condition_on=["x"], seed=1)
    direct = model.replace(syntax=model.syntax + "; f ~ x").fit(data).parameters.query("op == '~'")
    pooled = lv.pool_regression(values, data, "x").loc["x"]
    assert pooled["est"] == pytest.approx(direct["est"].item(), abs=pooled["se"])
    assert pooled["se"] == pytest.approx(direct["se"].item(), rel=0.3)


def test_weights_undo_a_selection_on_the_trait():
    data = people(6000)
    data["weight"] = np.where(data["trait"] * data["x"] > 0, 1.0, 4.0)
    data = data[np.random.default_rng(2).random(len(data)) < 1 / data["weight"]]
    values = MODEL.fit(data, weights="weight").plausible_values(5, condition_on="x", seed=1)
    assert lv.pool_regression(values, data, "x").loc["x", "est"] == pytest.approx(0.5, abs=0.08)


def test_clusters_keep_their_share_of_the_variance_and_widen_the_error():
    data = people(between=0.7)
    values = MODEL.fit(data, cluster="school").plausible_values(5, condition_on="x", seed=1)
    by_school = values.to_numpy().reshape(5, -1, 20).mean(axis=2)
    true = data.groupby("school")["trait"].mean()
    assert by_school.std(axis=1).mean() == pytest.approx(true.std(), rel=0.1)
    assert lv.pool_regression(values, data, "x").loc["intercept", "se"] > 0.9 * true.sem()


def test_a_seed_repeats_them_and_no_answer_gets_none(survey, model):
    fit = model.replace(group="region").fit(survey)
    values = fit.plausible_values(2, seed=1)
    assert values.equals(fit.plausible_values(2, seed=1))
    assert np.flatnonzero(values.isnull().any(["draw", "factor"])).tolist() == [5]


def test_a_models_covariates_are_conditioned_on_unless_they_bias_an_item():
    data = people(300)
    fit = lv.Model(MODEL.syntax + "; f ~ x").fit(data)
    assert fit.plausible_values(2, seed=1).attrs["conditioned_on"] == ["x"]
    with pytest.raises(lv.ModelError, match="acts on an item directly"):
        lv.Model(MODEL.syntax + "; f ~ x; y1 ~ x").fit(data).plausible_values(2)
