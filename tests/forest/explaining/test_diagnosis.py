"""Advice when the model misfits in every subgroup."""

import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from forest import LVForest, LVTree

ITEMS = [f"y{j}" for j in range(1, 9)]
SYNTAX = f"f =~ {' + '.join(ITEMS)}"


def survey(second_loadings, n=1500):
    """The last three items are reversed, and a second factor is left out of the model."""
    rng = np.random.default_rng(3)
    group, (trait, second) = rng.integers(0, 2, n), rng.normal(size=(2, n))
    latent = np.outer(trait + group, [1] * 5 + [-1] * 3) + np.outer(second, second_loadings)
    answers = np.digitize(latent + 0.8 * rng.normal(size=latent.shape), [-1, 0, 1])
    return pd.DataFrame(answers, columns=ITEMS).assign(group=group)


WORDING, PAIR = [0] * 5 + [0.9] * 3, [0, 1.1, 0, 0, 0, 0, -1.1, 0]


@pytest.mark.parametrize(
    ("second_loadings", "options", "line"),
    [
        (WORDING, {"ordered": True, "link": "logit"}, None),
        (WORDING, {}, None),
        (PAIR, {}, "y2 ~~ y7"),
        (PAIR, {"ordered": True, "link": "logit"}, "shared =~ 1*y2 + -1*y7; shared ~~ 0*f"),
        (
            PAIR,
            {"ordered": True, "std_lv": True},
            "shared =~ 1*y2 + -1*y7; shared ~~ 0*f + NA*shared",
        ),
    ],
)
def test_the_suggested_line_names_the_true_cause_and_mends_the_fit(second_loadings, options, line):
    data = survey(second_loadings)
    grown = LVTree(lv.Model(SYNTAX, **options), ["group"]).fit(data)
    diagnosis, involved = grown.diagnosis, set(np.array(ITEMS)[np.nonzero(second_loadings)])
    assert set(diagnosis.amendment.items) == involved
    assert set(diagnosis.pairs.loc[0, ["first", "second"]]) <= involved
    assert diagnosis.line == line if line else diagnosis.line.startswith("wording =~")
    assert diagnosis.line in grown.summary()
    mended = lv.Model(f"{SYNTAX}\n{diagnosis.line}", **options).fit(data)
    assert mended.measures["rmsea"] < 0.04 < 0.08 < grown.root.measures["rmsea"]


def test_a_saved_forest_keeps_its_diagnosis_without_the_rows(tmp_path):
    grown = LVTree(lv.Model(SYNTAX), ["group"]).fit(survey(WORDING))
    grown.save(tmp_path / "tree.lvm")
    assert str(LVForest.load(tmp_path / "tree.lvm").diagnosis) == str(grown.diagnosis)


def test_a_model_that_fits_within_subgroups_is_not_blamed(grown):
    assert grown.diagnosis is None and "Diagnosis" not in grown.summary()
