"""Several groups: linking them, and answers that one of them lacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from six_items import KINDS, ROUTES, SYNTAX, studies


@pytest.mark.parametrize(("kind", "estimator"), ROUTES)
def test_a_chain_of_shared_items_links_studies(kind, estimator):
    data = studies(kind, 800)
    for study, unasked in {"x": "deg", "y": "ag", "z": "abc"}.items():
        data.loc[data["study"] == study, list(unasked)] = np.nan
    fit = lv.Model(SYNTAX, ordered=KINDS[kind], group="study").fit(data, estimator)
    means = fit.parameters.query("lhs == 'f' and op == '~1' and free")
    assert (abs(means["est"] - [0.5, -0.4]) < 3.3 * means["se"]).all()
    assert fit.scores().notna().all(axis=None)
    assert fit.simulate({"z": 5}, seed=1)["a"].isna().all()
    assert not fit.dif(alpha=0.001)["flagged"].any()


def test_studies_that_no_item_links_are_refused():
    data = studies("ordinal")
    data.loc[data["study"] == "z", list("abc")] = np.nan
    data.loc[data["study"] != "z", list("deg")] = np.nan
    with pytest.raises(lv.DataError, match=r"links \['z'\]"):
        lv.Model(SYNTAX, ordered=True, group="study").fit(data)


@pytest.mark.parametrize("estimator", ["ml", "wlsmv"])
@pytest.mark.parametrize("partial", [(), ("c",)])
@pytest.mark.parametrize("category", [1, 3, 4])
def test_a_category_that_is_empty_in_one_group_can_be_scored_later(estimator, partial, category):
    data = studies("ordinal", 200)
    data = data[(data["study"] != "y") | (data["c"] != category)]
    fit = lv.Model(SYNTAX, ordered=True, group="study", group_partial=partial).fit(data, estimator)
    newcomers = data[data["study"] == "y"].iloc[[0] * 4].assign(c=[1, 2, 3, 4])
    assert fit.converged and fit.admissible
    assert (np.diff(fit.scores(newcomers)["f"]) > 0).all()


def test_shuffling_the_rows_changes_neither_the_reference_nor_anyones_score():
    data = studies("ordinal", 150).astype({"study": str})
    model, shuffled = lv.Model(SYNTAX, ordered=True, group="study"), data[::-1]
    fit, other = model.fit(data), model.fit(shuffled)
    assert other.problem.codebook.group_labels == ["x", "y", "z"]
    assert other.scores().index.equals(shuffled.index)
    assert_allclose(other.scores(prior="group")[::-1], fit.scores(prior="group"), atol=1e-4)


def test_a_numeric_item_that_is_constant_in_one_group_is_refused():
    data = studies("numeric")
    data.loc[data["study"] == "y", "b"] = 1.0
    with pytest.raises(lv.DataError, match="'b' does not vary in the group 'y'"):
        lv.Model(SYNTAX, group="study").fit(data)
