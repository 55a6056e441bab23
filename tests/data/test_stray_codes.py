"""Undeclared codes for "no answer" are refused by name, and honest answers are not."""

import re

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from simulations.checks import miscoding

ITEMS = list("abcdeg")
NUMERIC = lv.Model("f =~ " + " + ".join(ITEMS))


def ratings(scale, n=1200, seed=5):
    rng = np.random.default_rng(seed)
    responses = rng.normal(size=(n, 1)) + 0.7 * rng.normal(size=(n, len(ITEMS)))
    places = np.digitize(responses, np.linspace(-2, 2, len(scale) + 1)[1:-1])
    return pd.DataFrame(np.array(scale, float)[places], columns=ITEMS)


def with_codes(data, codes, items=ITEMS, share=0.03):
    rng, shape = np.random.default_rng(6), data[items].shape
    return data.assign(**data[items].mask(rng.random(shape) < share, rng.choice(codes, shape)))


def naming(codes):
    return re.escape(f"missing={codes}")


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("items", [ITEMS, ["c"]])
@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(4), [7, 9]),
        (range(7), [8, 9]),
        (range(7), [7, 8, 9]),
        (range(1, 8), [8, 9]),
        (range(11), [-2, -1]),
        (range(1, 6), [7]),
        (range(1, 6), [-1]),
        (range(1, 6), [-9, 99]),
        (range(1, 6), [55]),
        (range(1, 8), [9]),
        (range(1, 3), [8, 9]),
        (range(2), [9]),
        (range(11), [77, 88]),
        (range(-3, 4), [-9]),
        (range(101), [-99]),
        (range(101), [-1]),
        (range(101), [999]),
        (np.arange(1, 5, 0.2), [-9]),
        (np.arange(1, 5, 0.2), [9]),
    ],
)
def test_codes_are_refused_with_their_items_and_the_way_out(scale, codes, items, ordered):
    data = with_codes(ratings(scale), codes, items)
    with pytest.raises(lv.DataError, match=f"{items[-1]!r} ha.*{naming(codes)}.*Categorical"):
        NUMERIC.replace(ordered=ordered).fit(data)


@pytest.mark.parametrize("code", [0, 6])
def test_a_rare_value_beside_the_scale_is_a_code_if_its_people_are_average(code):
    with pytest.raises(lv.DataError, match=naming([code])):
        NUMERIC.fit(with_codes(ratings(range(1, 6)), [code], share=0.01))


@pytest.mark.parametrize(("scale", "code"), [(range(4), 7), (range(1, 6), 9), (range(11), -1)])
def test_a_single_code_is_enough_after_a_scale_that_clearly_ends(scale, code):
    data = ratings(scale, 400)
    data.loc[data.sum(axis=1).sort_values().index[200], "b"] = code
    with pytest.raises(lv.DataError, match=naming([code])):
        NUMERIC.fit(data)


@pytest.mark.parametrize(("scale", "code"), [(range(11), -1), (range(1, 8), 8), (range(4), 9)])
def test_people_who_were_asked_nothing_are_noticed(scale, code):
    data = ratings(scale)
    data[::40] = code
    with pytest.raises(lv.DataError, match=naming([code])):
        NUMERIC.fit(data)


def test_codes_are_noticed_among_longer_scales_and_when_high_scorers_give_them():
    data = ratings(range(11)).assign(a=ratings(range(4))["a"])
    data.loc[data.index[data["b"] > 7][:15], "a"] = 7
    with pytest.raises(lv.DataError, match=f"Item 'a'.*{naming([7])}"):
        NUMERIC.fit(data)


@pytest.mark.parametrize("design", miscoding.HONEST)
def test_honest_answers_are_accepted(design):
    rng = np.random.default_rng(3)
    for n in [100, 300, 1000] * 5:
        model, data = miscoding.draw(rng, design, n)
        assert len(model.prepare(data).responses) == len(data)


ORDINARY = {
    "differences": lambda rng, trait: (3 * (trait + rng.normal(size=len(trait)))).round(),
    "a few below zero": lambda rng, trait: (4 + trait + rng.normal(size=len(trait))).round(),
    "percentages": lambda rng, trait: (100 * rng.beta(2, 4, len(trait))).round(),
    "times": lambda rng, trait: rng.lognormal(6 + trait / 2, 1).round(),
    "unrelated counts": lambda rng, trait: rng.poisson(2, len(trait)),
    "mostly zero": lambda rng, trait: rng.poisson(np.exp(trait / 2)) * rng.binomial(1, 0.5, 300),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_measures_are_accepted(kind):
    rng = np.random.default_rng(1)
    for trait in rng.normal(size=(40, 300)):
        data = pd.DataFrame({item: ORDINARY[kind](rng, trait) for item in ITEMS})
        assert len(NUMERIC.prepare(data).sample) == 300


@pytest.mark.parametrize("trait", "ACENO")
@pytest.mark.parametrize("lowest", [-2, 0, 1, 4])
def test_real_answers_are_accepted_however_they_are_numbered(trait, lowest):
    answers = lv.datasets.bfi().filter(regex=rf"^{trait}\d")
    for data in (answers - 1 + lowest, 6 - answers + lowest):
        categories = lv.grm(list(data)).prepare(data).codebook.categories
        assert categories[f"{trait}1"] == list(range(lowest, lowest + 6))


@pytest.mark.parametrize("ordered", [False, True])
def test_an_ordered_categorical_vouches_for_an_odd_value(ordered):
    data, model = ratings(range(1, 5)).replace({"a": {4: 9}}), NUMERIC.replace(ordered=ordered)
    with pytest.raises(lv.DataError, match="ordered Categorical"):
        model.fit(data)
    assert model.fit(data.assign(a=pd.Categorical(data["a"], ordered=True))).converged


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("scale", "code"),
    [(range(4), 7), (range(7), 7), (range(1, 8), 8), (range(11), -1), (range(1, 6), 0)],
)
def test_a_code_in_one_new_row_is_refused_after_saving_too(scale, code, ordered, tmp_path):
    data = ratings(scale, 300)
    NUMERIC.replace(ordered=ordered).fit(data).save(tmp_path / "fit.lvm")
    with pytest.raises(lv.DataError, match=f"'d'.* {code}.*missing="):
        lv.load(tmp_path / "fit.lvm").scores(data[:1].assign(d=code))


def test_new_people_may_top_a_count_or_use_more_of_a_scale():
    rng = np.random.default_rng(2)
    rates = np.exp(0.5 * rng.normal(size=(200, 1)) - 0.3)
    counts = pd.DataFrame(rng.poisson(rates, (200, len(ITEMS))), columns=ITEMS)
    assert counts["a"].max() < 7
    scores = NUMERIC.fit(counts).scores(counts.iloc[[0] * 3].assign(a=[7, 8, 9]))
    assert scores["f"].is_monotonic_increasing
    few = ratings(range(11), 40).assign(a=lambda data: data["a"].clip(2, 7))
    assert NUMERIC.fit(few).scores(few[:3].assign(a=[0, 8, 9])).notna().all(axis=None)
