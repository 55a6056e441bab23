"""Regressions against lavaan and mirt, against sums over nodes, and against known truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import lvmodels as lv

REFERENCE = Path(__file__).parents[1] / "reference" / "regressions"
LAVAAN = json.loads((REFERENCE / "lavaan.json").read_text())
ITEMS = ["A2", "A3", "A4", "A5"]
AGREE = "f =~ A2 + A3 + A4 + A5\n"

pytestmark = pytest.mark.filterwarnings("ignore:.*missing covariate")


@pytest.fixture(scope="module")
def bfi():
    data = lv.datasets.bfi()
    return data.assign(
        gender=data["gender"].astype(str),
        schooling=data["education"].astype("category"),
        weight=0.5 + np.arange(len(data)) % 4 / 2,
        cluster=np.arange(len(data)) // 20,
        decades=data["age"] / 10 - 3,
        tidy=(data["C1"] > 4) * 1,
    )


def _key(lhs, op, rhs, group):
    if op == ":=":
        return lhs, op
    return *(sorted((lhs, rhs)) if op == "~~" else (lhs, rhs)), op, group


@pytest.mark.parametrize("name", LAVAAN)
def test_estimates_errors_and_tests_are_lavaans(name, bfi):
    case = LAVAAN[name]
    data = bfi if case["data"] == "bfi" else lv.datasets.holzinger_swineford()
    if case["design"]:
        data = data.dropna(subset=[*ITEMS, "C1"])
    fit = lv.Model(case["syntax"], **case["options"]).fit(data, **case["design"])
    groups = {label: g for g, label in enumerate(fit.problem.codebook.group_labels, 1)}
    ours = {
        _key(row.lhs, row.op, row.rhs, groups.get(row.group, 1)): (
            row.est, row.se, row.std, row.std_se
        )
        for row in fit.parameters.itertuples()
    }  # fmt: skip
    theirs = {_key(*row[:4]): row[4:] for row in case["rows"]}
    assert ours.keys() == theirs.keys()
    np.testing.assert_allclose([ours[key] for key in theirs], list(theirs.values()), 1e-3, 1e-5)
    assert fit.measures[list(case["measures"])].to_dict() == pytest.approx(
        case["measures"], rel=1e-4, abs=1e-5
    )
    if not case["design"]:
        assert fit.loglik().sum() == pytest.approx(fit.measures["loglik"])


def test_a_latent_regression_is_mirts(bfi):
    mirt = json.loads((REFERENCE / "mirt.json").read_text())
    model = lv.Model(AGREE + "f ~ decades + gender", ordered=True, link="logit", std_lv=True)
    fit = model.fit(bfi)
    rows = fit.parameters[fit.parameters["free"]]
    rows = rows.set_index(rows["lhs"] + rows["op"] + rows["rhs"])
    assert rows["est"].to_dict() == pytest.approx(mirt["estimates"], rel=1e-3)
    errors = mirt["profile_errors"]
    assert rows["se"][list(errors)].to_dict() == pytest.approx(errors, rel=0.01)
    assert fit.measures["loglik"] == pytest.approx(mirt["loglik"], abs=1e-3)
    np.testing.assert_allclose(fit.scores(prior="group").head(10), mirt["eap"], atol=1e-4)


def test_a_lone_binary_outcome_is_a_logistic_regression(bfi):
    fit = lv.Model("tidy ~ decades", ordered=True, link="logit").fit(bfi)
    design, sign = np.column_stack([bfi["decades"], -np.ones(len(bfi))]), 2 * bfi["tidy"] - 1
    best = optimize.minimize(lambda b: -special.log_expit(sign * (design @ b)).sum(), [0, 0]).x
    chance = special.expit(design @ best)
    cov = np.linalg.inv(design.T * (chance * (1 - chance)) @ design)
    np.testing.assert_allclose(fit.theta, best, atol=1e-4)
    np.testing.assert_allclose(fit.covariance, cov, rtol=1e-3)


def test_the_likelihood_with_a_direct_effect_and_an_outcome_is_the_sum_over_nodes(bfi):
    data = bfi.dropna(subset=[*ITEMS, "C1"]).head(500)
    syntax = AGREE + "f ~ age; A4 ~ age; C1 ~ f + age"
    fit = lv.Model(syntax, ordered=ITEMS, std_lv=True).fit(data)
    est = fit.parameters.set_index(["lhs", "op", "rhs"])["est"].to_dict()
    age, nodes = data[["age"]].to_numpy(), np.linspace(-7, 7, 281)
    trait, items = est["f", "~", "age"] * age + nodes, stats.norm.pdf(nodes) * 0.05
    for item in ITEMS:
        cuts = np.array([-np.inf, *(est[item, "|", f"t{k}"] for k in range(1, 6)), np.inf])
        mean = est["f", "=~", item] * trait + est.get((item, "~", "age"), 0) * age
        answer = data[[item]].to_numpy(int)
        items = items * (special.ndtr(cuts[answer] - mean) - special.ndtr(cuts[answer - 1] - mean))
    mean = est["C1", "~1", ""] + est["C1", "~", "f"] * trait + est["C1", "~", "age"] * age
    outcome = stats.norm.pdf(data[["C1"]].to_numpy(), mean, est["C1", "~~", "C1"] ** 0.5)
    loglik = np.log((items * outcome).sum(axis=1))
    np.testing.assert_allclose(fit.loglik(), loglik, atol=1e-5)
    assert fit.measures["loglik"] == pytest.approx(loglik.sum(), abs=1e-3)
    eap = (items * trait).sum(axis=1) / items.sum(axis=1)
    np.testing.assert_allclose(fit.scores(prior="group")["f"], eap, atol=1e-4)


@pytest.mark.parametrize(
    "syntax, options",
    [
        ("f ~ age + gender; A4 ~ age; C1 ~ f + age", {"ordered": ITEMS}),
        ("g =~ C1 + C2 + C3; f ~ age; g ~ f + gender", {"ordered": True}),
        (
            "g =~ C1 + C2 + C3; h =~ N1 + N2 + N3; f ~ age; g ~ f; h ~ g; C2 ~ age",
            {"ordered": True},
        ),
        ("N1 ~ age; f ~ N1 + gender", {"ordered": ITEMS}),
        ("tidy ~ age; f ~ tidy", {"ordered": True}),
        ("f ~ age; A3 ~ age", {"family": "gpcm", "group": "gender"}),
    ],
)
def test_gradients_contributions_and_information_are_the_likelihoods(syntax, options, bfi):
    fit = lv.Model(AGREE + syntax, **options).fit(bfi.head(700), weights="weight")
    assert fit.converged and fit.admissible
    solution, errors = fit.solution, np.sqrt(np.diag(fit.covariance))
    step = 1e-3 * errors * np.random.default_rng(0).normal(size=len(errors))

    def at(steps):
        return solution.estimator.at(fit.problem.layout, fit.theta + steps * step)

    away = at(300)
    assert away.gradient @ step == pytest.approx((at(301).value - at(299).value) / 2, rel=1e-4)
    np.testing.assert_allclose(away.contributions().sum(axis=0), away.gradient, atol=1e-7)
    bending = (at(-1).gradient - at(1).gradient) / 2
    np.testing.assert_allclose(
        solution.point.information() @ step * errors, bending * errors, atol=5e-6
    )
    rows, weights = fit.problem.rows, fit.problem.sample.weights
    assert fit.loglik().iloc[rows] @ weights == pytest.approx(fit.measures["loglik"], abs=0.1)


def test_mediation_through_ordinal_factors_recovers_the_truth():
    truth = "m =~ a + .8*b + 1.2*c; y =~ d + .9*e + .7*g; m ~ .5*x; y ~ .6*m + -.3*x; b ~ .4*x"
    data = lv.Model(truth, ordered=True).simulate(4000, seed=1)
    syntax = "m =~ a + b + c; y =~ d + e + g; m ~ p*x; y ~ q*m + r*x; b ~ s*x; indirect := p*q"
    table = lv.Model(syntax, ordered=True).fit(data).parameters.set_index("label")
    true = pd.Series({"p": 0.5, "q": 0.6, "r": -0.3, "s": 0.4, "indirect": 0.3})
    assert (abs(table["est"][true.index] - true) < 3 * table["se"][true.index]).all()
    assert (table["se"][true.index] < 0.1).all()


@pytest.mark.parametrize("ordered", [False, True])
def test_a_covariates_units_and_the_rows_order_change_nothing(ordered, bfi):
    model = lv.Model(AGREE + "f ~ age; A4 ~ age", ordered=ordered)
    data = bfi.head(600)
    usual = model.fit(data)
    other = model.fit(data.assign(age=data["age"] * 1e4 + 2e6).sample(frac=1, random_state=0))
    assert other.measures["loglik"] == pytest.approx(usual.measures["loglik"], abs=1e-4)
    slopes = usual.parameters["op"] == "~"
    np.testing.assert_allclose(other.parameters["z"][slopes], usual.parameters["z"][slopes], 1e-3)


def test_a_wild_covariate_value_leaves_the_likelihood_exact(bfi):
    data = bfi.head(400).assign(x=lambda d: d["A1"].fillna(2) + d["A3"].fillna(4))
    data.loc[data.index[0], "x"] = 300
    fit = lv.Model(AGREE + "f ~ x", ordered=True).fit(data)
    assert fit.converged
    assert fit.loglik().sum() == pytest.approx(fit.measures["loglik"], abs=1e-3)


def test_models_without_items_are_the_samples_own_moments(bfi):
    data = bfi[["A2", "A3"]].dropna()
    covariance = lv.Model("A2 ~~ A3").fit(data)
    assert covariance.parameters["std"][2] == pytest.approx(data.corr().iloc[0, 1], abs=1e-5)
    phantom = lv.Model("p =~ 0; p ~ 1*A2; p ~~ 0*p; A3 ~ p").fit(data)
    slope = stats.linregress(data["A2"], data["A3"]).slope
    assert phantom.parameters["est"][1] == pytest.approx(slope, abs=1e-5)
    assert "Scores" not in covariance.summary() + phantom.summary()


def test_a_saturated_regression_among_ordinal_factors_is_the_factor_model(bfi):
    factors, data = AGREE + "g =~ C1 + C2 + C3\n", bfi.head(800)
    plain, regressed = (lv.Model(factors + s, ordered=True).fit(data) for s in ("", "g ~ f"))
    pd.testing.assert_series_equal(regressed.measures, plain.measures, rtol=1e-3)
    np.testing.assert_allclose(regressed.scores(), plain.scores(), atol=1e-3)


def test_an_ordinal_outcome_of_a_numeric_mediator_gets_the_ordered_probit_regression():
    data, syntax = lv.datasets.bfi()[:700], "N1 ~ age; N2 ~ N1"
    slope = lv.Model(syntax, ordered=["N2"]).fit(data).parameters.query("rhs == 'N1' and op == '~'")
    # From MASS::polr, which leaves out the few people without N1.
    assert slope[["est", "se"]].iloc[0].tolist() == pytest.approx([0.6858, 0.03245], rel=0.005)
    assert lv.Model(syntax, ordered=True).fit(data).converged
    with pytest.raises(lv.ModelError, match="'N2' depends only on"):
        lv.Model(syntax, ordered=["N2"], link="logit").fit(data)
