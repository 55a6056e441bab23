"""Rules, and covariates that growing never saw."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lvmodels as lv
from forest import LVTree
from forest.trees.rules import Condition, narrowed

sides = st.one_of(
    st.builds(
        lambda c, **more: Condition(c, **more),
        st.integers(0, 1),
        missing=st.booleans(),
        **{end: st.integers(0, 9)},
    )
    for end in ("low", "high")
)


@settings(derandomize=True, deadline=None)
@given(st.lists(sides, min_size=1, max_size=6))
def test_a_simplified_rule_admits_the_same_people_as_its_path(path):
    numbers = np.array(np.meshgrid(*[[*range(11), np.nan]] * 2)).reshape(2, -1)
    rule = ()
    for condition in path:
        rule = narrowed(rule, condition)
    by_path, by_rule = (
        np.all([c.holds(numbers[c.covariate]) for c in clauses], axis=0) for clauses in (path, rule)
    )
    assert len(rule) <= 2 and (by_path == by_rule).all()


def test_dates_give_rules_in_dates(biased):
    born = pd.Timestamp("2020-01-01") - pd.to_timedelta(biased.data["age"] * 365, "D")
    tree = LVTree(biased.model, ["born"]).fit(biased.data.assign(born=born))
    assert tree.splits.at[0, "left"] == f"born <= {born[biased.data['age'] == 51].iloc[0].date()}"


def test_unseen_levels_and_gaps_are_scored_but_blank_rows_are_not(grown, biased):
    new = biased.data.iloc[:3].astype(
        {"group": object, "age": float} | dict.fromkeys(biased.items, float)
    )
    new.loc[0, "group"], new.loc[1, "age"], new.loc[2, biased.items] = "new", np.nan, np.nan
    with pytest.warns(UserWarning, match="'new'"):
        scores = grown.scores(new)
    assert scores["eta"].notna().tolist() == [True, True, False] and scores.at[2, "basis"] == "none"


def test_a_covariate_in_other_codes_is_refused(grown, biased):
    with pytest.raises(lv.DataError, match=r"Code it as \[0, 1\]"):
        grown.scores(biased.data.assign(group=biased.data["group"].map({0: "a", 1: "b"})))
