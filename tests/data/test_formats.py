"""Studies that offered other response options are not pooled as if they had not."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv

ITEMS = list("abcdeg")
MODEL = lv.Model("f =~ " + " + ".join(ITEMS), std_lv=True, group="study")
FIVE, SEVEN = range(1, 6), range(1, 8)


def study(name, scale, changed=ITEMS, n=800, mean=0.0, sd=1.0):
    """The `changed` items are answered on this scale, and the others from 1 to 5."""
    rng = np.random.default_rng(list(name.encode()))
    trait, columns = rng.normal(size=n), {}
    trait = mean + sd * (trait - trait.mean()) / trait.std()
    for item in ITEMS:
        options = np.array(scale if item in changed else FIVE)
        cuts = np.linspace(-2, 2, len(options) + 1)[1:-1]
        columns[item] = options[np.digitize(trait + 0.8 * rng.normal(size=n), cuts)]
    return pd.DataFrame(columns).assign(study=name)


def pooled(*studies):
    return pd.concat(studies, ignore_index=True)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("changed", [ITEMS, ["a"], ["c", "e"]])
@pytest.mark.parametrize("scale", [SEVEN, range(5), range(1, 5), range(11)])
def test_other_options_are_refused_by_item_and_study(scale, changed, ordered):
    data = pooled(study("old", FIVE), study("new", scale, changed))
    with pytest.raises(lv.DataError) as refusal:
        MODEL.replace(ordered=ordered).fit(data)
    for part in ("'old'", "'new'", str(list(scale)), f"group_partial={changed}"):
        assert part in str(refusal.value)


def test_a_slider_is_not_pooled_with_a_rating_unless_their_ranges_agree():
    slider = study("new", range(101))
    with pytest.raises(lv.DataError, match="0 to 100"):
        MODEL.fit(pooled(study("old", range(11)), slider))
    assert MODEL.fit(pooled(study("old", range(0, 101, 10)), slider)).converged


def test_one_odd_study_is_found_among_many_and_under_a_declared_order():
    data = pooled(*(study(f"s{k}", FIVE, n=200) for k in range(8)), study("odd", SEVEN, n=100))
    data[ITEMS] = data[ITEMS].astype(pd.CategoricalDtype(SEVEN, ordered=True))
    with pytest.raises(lv.DataError, match="than in 'odd'"):
        MODEL.replace(ordered=True).fit(data)


def test_a_scale_without_the_midpoint_is_another_format():
    with pytest.raises(lv.DataError, match=r"\[1, 2, 4, 5\]"):
        MODEL.replace(ordered=True).fit(pooled(study("old", FIVE), study("new", [1, 2, 4, 5])))


@pytest.mark.parametrize(("ordered", "estimator"), [(False, "ml"), (True, "ml"), (True, "wlsmv")])
@pytest.mark.parametrize("scale", [SEVEN, range(5)])
def test_freeing_the_items_recovers_the_gap(scale, ordered, estimator):
    data = pooled(study("old", FIVE, n=2000), study("recent", scale, ["a", "d"], 2000, 0.4))
    fit = MODEL.replace(ordered=ordered, group_partial=["a", "d"]).fit(data, estimator)
    assert fit.converged and fit.admissible
    assert fit.calibration.distributions[1].mean == pytest.approx(0.4, abs=0.05)
    means = fit.scores(method="wle")["f"].groupby(data["study"]).mean()
    assert means["recent"] - means["old"] == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize(
    ("family", "estimator", "scale"),
    [(family, "ml", SEVEN) for family in ("normal", "graded", "grm", "gpcm")]
    + [("graded", "wlsmv", SEVEN), ("graded", "wlsmv", [1, 2, 4, 5]), ("grm", "ml", [1, 2, 4, 5])],
)
def test_a_configural_model_gives_each_study_its_own_scores(family, estimator, scale):
    old, new, model = study("old", FIVE), study("new", scale), MODEL.replace(family=family)
    fit = model.replace(group_equal=[]).fit(pooled(old, new), estimator)
    alone = [model.replace(group=None).fit(one, estimator).scores()["f"] for one in (old, new)]
    np.testing.assert_allclose(fit.scores(within_group=True)["f"], pd.concat(alone), atol=0.01)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_group_far_up_the_trait_may_skip_the_lowest_answers(ordered):
    clinic = study("ward", FIVE, n=400, mean=2.2, sd=0.4)
    assert (clinic[ITEMS] > 1).all(axis=None)
    fit = MODEL.replace(ordered=ordered).fit(pooled(study("panel", FIVE, n=3000), clinic))
    assert fit.calibration.distributions[1].mean > 1.5
