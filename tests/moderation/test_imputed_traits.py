import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lvmodels as lv


@pytest.mark.parametrize(("n_factors", "ordered"), [(1, True), (2, True), (2, False)])
def test_slopes_spreads_and_correlations_are_not_attenuated(n_factors, ordered):
    rng, n = np.random.default_rng(3), 4000
    age, sex = rng.normal(size=n), rng.random(n) < 0.5
    income = 0.6 * age + 0.8 * rng.normal(size=n)
    traits = (0.3 * age + 0.5 * income)[:, None] + rng.normal(size=(n, n_factors)) * 0.5
    traits += 0.5 * rng.normal(size=(n, 1))
    traits /= traits.std(axis=0)
    answers = traits.repeat(4, axis=1) + 1.2 * rng.normal(size=(n, 4 * n_factors))
    answers[:, 0] += 0.8 * sex
    data = pd.DataFrame(np.digitize(answers, [-0.7, 0.7]) if ordered else answers).add_prefix("q")
    syntax = ["f =~ q0 + q1 + q2 + q3", "g =~ q4 + q5 + q6 + q7"][:n_factors]
    data = data.assign(age=age, sex=sex, income=income)
    model = lv.Model("\n".join(syntax), ordered=ordered, std_lv=True)
    values = model.moderate(data, ["age", "sex"]).plausible_values(4, condition_on="income", seed=1)
    pooled = lv.pool_regression(values, data, ["age", "income", "sex"], "f")
    truth = np.linalg.lstsq(np.column_stack([np.ones(n), age, income, sex]), traits[:, 0])[0]
    assert (np.abs(pooled["est"] - truth) < 3 * pooled["se"]).all()
    assert pooled["se"]["income"] < 0.03
    drawn = np.mean([np.cov(draw.T) for draw in values.to_numpy()], axis=0)
    np.testing.assert_allclose(drawn, np.cov(traits.T), atol=0.06)


def test_values_have_the_shape_of_the_persons_posterior(moderated, messy):
    person = messy.iloc[[10]].assign(q1=3.0, q2=3.0, q3=3.0, q4=3.0)
    values = moderated.plausible_values(100, person.iloc[[0] * 19], seed=1).to_numpy().ravel()
    score, error = moderated.scores(person, "group").iloc[0]
    assert (values.mean(), values.std()) == pytest.approx((score, error), abs=0.04)
    assert stats.skew(values) > 0.1  # nothing bounds the highest answers from above


def test_a_single_new_row_gets_values_if_it_has_an_answer(moderated, messy):
    assert moderated.plausible_values(2, messy[:1], seed=1).notnull().all()
    assert moderated.plausible_values(2, messy[5:6], seed=1).isnull().all()
    assert moderated.scores(messy[5:6]).isna().all(axis=None)
    assert moderated.scores(messy[:0]).empty


def test_a_seed_repeats_and_only_conditioned_columns_are_pooled(moderated, messy):
    values = moderated.plausible_values(2, seed=1)
    assert values.equals(moderated.plausible_values(2, seed=1))
    assert values.isnull().any("draw").to_numpy().nonzero()[0].tolist() == [5]
    with pytest.raises(lv.ModelError, match="attenuated"):
        lv.pool_regression(values, messy.assign(height=1.0), "height")
    with pytest.raises(lv.DataError, match="too few"):
        moderated.plausible_values(2, messy[:10], condition_on="income")
