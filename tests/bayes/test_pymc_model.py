from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import lvmodels as lv
from lvmodels.bayes import free, kernels
from lvmodels.likelihood.grid import grid

pytestmark = pytest.mark.usefixtures("uncompiled")

ONE = "f =~ A2 + a*A3 + a*A5 + A1"
TWO = "f =~ A2 + a*A3; g =~ N1 + a*N2"
FOUR = "a =~ A2 + A3 + A5; c =~ C1 + C2 + C3; e =~ E3 + E4 + E5; n =~ N1 + N2 + N3"
MODELS = {
    "graded probit": lv.Model(ONE, ordered=True),
    "graded logit": lv.Model(ONE + "; A2 | b*t2; A3 | b*t2", ordered=True, link="logit"),
    "2PL": lv.Model("f =~ b1 + a*b2 + a*b3 + b4", ordered=True, link="logit", std_lv=True),
    "fixed threshold": lv.Model(ONE + "; f ~ 1; A2 | 0*t1", ordered=True),
    "numeric": lv.Model(ONE + "; A2 ~~ A1"),
    "mixed": lv.Model(ONE, ordered=["A2", "A5"]),
    "two factors": lv.Model(TWO, ordered=True),
    "groups": lv.Model(ONE, ordered=True, group="gender", group_partial=["A1 | t1"]),
    "numeric groups": lv.Model(TWO, group="gender"),
    "families": lv.Model(
        "f =~ N5 + b1 + b2 + A2", family={"N5": "gpcm", "b1": "threepl", "b2": "twopl", "A2": "grm"}
    ),
}


@pytest.fixture(scope="module")
def survey(bfi):
    complete = bfi.dropna().iloc[:500].reset_index(drop=True)
    binary = {f"b{j}": (complete[f"N{j}"] > 3).astype(int) for j in range(1, 5)}
    return complete.assign(**binary)


def free_vector(pymc_model, layout):
    theta = pt.zeros(layout.n_free)
    for name, at in free.places(layout).items():
        theta = theta[at].set(pymc_model[name])
    return pymc_model.replace_rvs_by_values([theta])[0]


def somewhere(pymc_model):
    rng = np.random.default_rng(0)
    start = pymc_model.initial_point()
    return [start[v.name] + rng.normal(0, 0.1, start[v.name].shape) for v in pymc_model.value_vars]


@pytest.mark.parametrize("name", MODELS)
def test_contributions_equal_autodiff_of_the_casewise_log_probability(name, survey):
    model, data = MODELS[name], survey.copy()
    patterns = np.array(list(product([False, True], repeat=4))[:-1] * 2)
    data.loc[:29, list(model.items)] = data.loc[:29, list(model.items)].mask(patterns)
    fit = model.fit(data)
    on_grid = bool(model.ordinal_items)
    counts = (32,) if len(model.factors) == 1 else (16, 16)
    pymc_model = model.to_pymc(data, nodes=counts if on_grid else None)

    inputs, point = pymc_model.value_vars, somewhere(pymc_model)
    (logp,) = pymc_model.logp(pymc_model["answers"], sum=False)
    theta, weights = free_vector(pymc_model, fit.problem.layout), pt.dvector()

    def jacobian(output, rows):
        gradient = pt.concatenate(pt.grad(weights @ output, inputs, disconnected_inputs="ignore"))
        function = pytensor.function([weights, *inputs], gradient, on_unused_input="ignore")
        return np.array([function(row, *point) for row in rows])

    at, loglik = pytensor.function(inputs, [theta, logp])(*point)
    by_value = jacobian(logp, np.eye(len(data))[:40])
    autodiff = by_value @ np.linalg.inv(jacobian(theta, np.eye(len(at))))

    estimator = fit.solution.estimator
    for patterns in estimator.patterns.values() if on_grid else ():
        patterns.grid = grid(counts)
    moved = replace(fit, theta=at)
    moved.solution = replace(fit.solution, point=estimator.at(fit.problem.layout, at))
    np.testing.assert_allclose(moved.solution.point.contributions()[:40], autodiff, atol=1e-8)
    assert loglik.sum() == pytest.approx(moved.solution.point.value, abs=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        MODELS["two factors"],
        lv.Model(FOUR + " + A5", ordered=True),
        lv.Model(ONE + "; A2 ~~ A1", ordered=["A1", "A2", "A3"], group="gender"),
    ],
)
def test_any_model_has_its_factors_integrated_out_with_the_right_gradient(model, bfi):
    data, layout = bfi[:300], model.prepare(bfi[:300]).layout
    pymc_model = model.to_pymc(data)
    inputs, point = pymc_model.value_vars, somewhere(pymc_model)
    (logp,) = pymc_model.logp(pymc_model["answers"], sum=False)
    outputs = [free_vector(pymc_model, layout), logp, *pt.grad(logp.sum(), inputs)]
    function = pytensor.function(inputs, outputs)
    theta, loglik, *gradient = function(*point)
    fit = lv.Fit(model, model.prepare(data), theta, np.ones(layout.n_groups), True, [])
    np.testing.assert_allclose(loglik, fit.loglik(data), atol=0.002)
    rng = np.random.default_rng(1)
    steps = [rng.normal(0, 1e-5, part.shape) for part in point]
    up, down = (
        function(*map(move, point, steps, strict=True))[1].sum() for move in (np.add, np.subtract)
    )
    assert (up - down) / 2 == pytest.approx(
        sum(map(np.vdot, gradient, steps, strict=True)), rel=1e-3
    )


def test_the_nodes_follow_items_far_steeper_than_the_estimates(survey):
    model, data, priors = MODELS["2PL"], survey[:100], {"loadings": (12, 1)}
    chosen, fine = (model.to_pymc(data, priors=priors, nodes=n) for n in (None, 1024))
    point = chosen.initial_point()
    logps = [m.compile_logp(m["answers"], sum=False)(point)[0] for m in (chosen, fine)]
    np.testing.assert_allclose(*logps, atol=1e-4)


def test_sampled_factors_average_to_the_marginal_likelihood(survey):
    model, data = MODELS["mixed"].replace(group="gender"), survey[:60].copy()
    data.loc[0, "A2"] = data.loc[1, "A3"] = np.nan
    marginal, sampled = model.to_pymc(data, nodes=96), model.to_pymc(data, integrate=False)
    point = dict(zip([v.name for v in marginal.value_vars], somewhere(marginal), strict=True))
    given_latent = sampled.compile_logp(sampled["answers_given_latent"], sum=False)
    on = grid((96,))
    logp = [given_latent(point | {"latent": np.full((60, 1), x)})[0] for x in on.nodes[0]]
    expected = marginal.compile_logp(marginal["answers"], sum=False)(point)[0]
    np.testing.assert_allclose(np.log(np.exp(on.log_weights) @ np.exp(logp)), expected, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        lv.Model(ONE, ordered=["A2", "A5"], link="logit", group="gender"),
        lv.Model(ONE + "; A2 ~~ A1", ordered=True),
        MODELS["numeric groups"],
        MODELS["families"],
    ],
)
def test_predicted_answers_have_the_moments_of_the_simulator(model, survey):
    data = pd.concat([survey] * 20, ignore_index=True)
    pymc_model, problem = model.to_pymc(data), model.prepare(data)
    start = dict(zip(pymc_model.value_vars, somewhere(pymc_model), strict=True))
    parameters = [v for v in pymc_model.free_RVs if v.name != "latent"]
    values = [
        v.eval(start, on_unused_input="ignore")
        for v in pymc_model.replace_rvs_by_values(parameters)
    ]
    theta = free_vector(pymc_model, problem.layout).eval(start, on_unused_input="ignore")
    fixed = pm.do(pymc_model, dict(zip(parameters, values, strict=True)))
    drawn = pm.draw(fixed.observed_RVs[0], random_seed=1).reshape(len(data), -1)
    sizes = np.bincount(problem.sample.group).astype(float)
    simulated = lv.Fit(model, problem, theta, sizes, True, []).simulate(50_000, seed=1)
    expected = problem.codebook.values(simulated)
    assert np.abs((drawn.mean(0) - expected.mean(0)) / expected.std(0)).max() < 0.04
    np.testing.assert_allclose(drawn.std(0), expected.std(0), rtol=0.04)
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.corrcoef(expected.T), atol=0.04)


def test_prior_draws_have_ordered_thresholds_and_only_the_answers_given(bfi):
    model = lv.Model(
        ONE + "; f ~ 1; A2 | 0*t2", ordered=True, group="gender", group_partial=["A1 | t1"]
    )
    layout, pymc_model = model.prepare(bfi).layout, model.to_pymc(bfi)
    prior = pm.sample_prior_predictive(20, model=pymc_model, random_seed=1)
    prior["posterior"] = prior["prior"]
    for theta in free.free_draws(layout, prior)[0]:
        assert all((np.diff(m.thresholds) > 0).all() for m in layout.all_matrices(theta))
    answers = prior["prior_predictive"]["answers"]
    assert answers.dims == ("chain", "draw", "answer") and answers.dtype == int
    assert answers.min() == 0 and answers.sizes["answer"] == bfi[list(model.items)].count().sum()


def test_every_prior_draw_of_four_factors_correlations_is_possible(survey):
    model = lv.Model(FOUR, ordered=True)
    pymc_model, layout = model.to_pymc(survey), model.prepare(survey).layout
    assert np.isfinite(pymc_model.compile_logp()(pymc_model.initial_point()))
    prior = pm.sample_prior_predictive(50, pymc_model, list(free.places(layout)), random_seed=1)
    prior["posterior"] = prior["prior"]
    for theta in free.free_draws(layout, prior)[0]:
        assert np.linalg.eigvalsh(layout.matrices(theta).factor_cov)[0] > 0


def test_a_freed_threshold_that_passes_a_shared_one_has_no_probability(survey):
    pymc_model = lv.Model(ONE, ordered=True, group="gender", group_partial=["A1 | t4"]).to_pymc(
        survey
    )
    logp, point = pymc_model.compile_logp(), pymc_model.initial_point()
    gap = pymc_model.coords["threshold_gaps_of"].index("A1|t4[male]")
    assert np.isfinite(logp(point))
    point["threshold_gaps_log__"][gap] += 3
    assert logp(point) == -np.inf


def start_of(pymc_model, name):
    (value,) = pymc_model.replace_rvs_by_values([pymc_model[name]])
    return pymc_model.compile_fn(value, on_unused_input="ignore", inputs=pymc_model.value_vars)


def test_no_value_of_the_sampler_turns_a_factor_over_in_any_group(bfi):
    model = lv.grm(["A1", "A2", "A3", "A4"], group="gender", group_equal=[])
    pymc_model = model.to_pymc(bfi)
    loadings, start = start_of(pymc_model, "loadings"), pymc_model.initial_point()
    assert np.sign(loadings(start)).tolist() == [1, -1, -1, -1] * 2
    mirrored = loadings(start | {"loadings_anchored__": -start["loadings_anchored__"]})
    assert (np.sign(mirrored) == np.sign(loadings(start))).reshape(2, 4).sum(1).tolist() == [1, 1]


def test_a_prior_that_leans_one_way_orients_the_factor(bfi):
    pymc_model = lv.grm(["A1", "A2", "A3", "A4"]).to_pymc(bfi, priors={"loadings": (1, 1)})
    start = pymc_model.initial_point()
    mirrored = start | {"loadings_anchored__": -start["loadings_anchored__"]}
    assert (start_of(pymc_model, "loadings")(mirrored) > 0).sum() == 1


def test_priors_can_be_replaced_and_can_have_their_own_priors(survey):
    with pm.Model() as outer:
        spread = pm.HalfNormal("spread")
        priors = {"loadings": pm.LogNormal.dist(0, spread), "item_locations": (1, 2)}
        assert MODELS["2PL"].to_pymc(survey, priors=priors) is outer
    point = outer.initial_point() | {"spread_log__": np.log(0.3), "loadings_log__": np.ones(3)}
    logp = outer.compile_logp(
        [outer["loadings"], outer["item_locations"]], jacobian=False, sum=False
    )
    loadings, locations = logp(point)
    np.testing.assert_allclose(loadings, stats.lognorm(0.3).logpdf(np.e))
    np.testing.assert_allclose(locations, stats.norm(1, 2).logpdf(1))
    assert outer.coords["loading"] == ("f=~b1", "a", "f=~b4")


@pytest.mark.parametrize(
    ("model", "priors"),
    [
        (MODELS["families"], {"logit_guess": (-2, 0.5), "thresholds": (0, 3), "f =~ b2": (1, 0.2)}),
        (MODELS["groups"], {"item_locations": (0, 1), "factor_means": (1, 1), "a": (1, 2)}),
        (
            lv.Model(FOUR + "; A2 ~~ A3"),
            {"residuals": (1, 1), "lv.variances": (1, 2), "lv.covariances": (0.1, 0.3)},
        ),
    ],
)
def test_a_prior_means_the_same_in_fit_and_in_sample(model, priors, survey):
    """Two priors' posteriors, as densities of the free parameters, differ as their penalties do."""
    wider = {name: (mean + 0.3, 2 * sd) for name, (mean, sd) in priors.items()}
    gaps = []
    for chosen in (priors, wider):
        pymc_model, problem = (
            model.to_pymc(survey, priors=chosen),
            model.prepare(survey, priors=chosen),
        )
        if not gaps:
            point = somewhere(pymc_model)
        outputs = [free_vector(pymc_model, problem.layout), pymc_model.logp()]
        theta, logp = pytensor.function(pymc_model.value_vars, outputs)(*point)
        mean, precision = (part[problem.penalty.precision > 0] for part in problem.penalty)
        named = theta[problem.penalty.precision > 0]
        gaps.append(logp - stats.norm(mean, precision**-0.5).logpdf(named).sum())
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-6)


def test_priors_on_derived_parameters_carry_their_jacobian(survey):
    model = lv.Model("a =~ 1*A2 + 1*A3; c =~ 1*C1 + 1*C2; e =~ 1*E3 + 1*E4; n =~ 1*N1 + 1*N2")
    priors = dict.fromkeys(["intercepts", "residuals", "lv.variances", "lv.covariances"], (0.5, 2))
    pymc_model, layout = model.to_pymc(survey, priors=priors), model.prepare(survey).layout
    inputs, theta = pymc_model.value_vars, free_vector(pymc_model, layout)
    prior, weights = pymc_model.logp([*pymc_model.free_RVs, *pymc_model.potentials]), pt.dvector()
    outputs = [theta, prior, pt.concatenate(pt.grad(weights @ theta, inputs))]
    function, point = pytensor.function([weights, *inputs], outputs), somewhere(pymc_model)
    (at, *_), (logp, *_), jacobian = zip(
        *(function(w, *point) for w in np.eye(layout.n_free)), strict=True
    )
    assert logp - np.linalg.slogdet(jacobian)[1] == pytest.approx(
        stats.norm(0.5, 2).logpdf(at).sum()
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MODELS["2PL"], {"weights": "age"}, "weights='age'"),
        (MODELS["2PL"], {"cluster": "age"}, "cluster='age'"),
        (MODELS["2PL"], {"priors": {"loading": (0, 1)}}, "Did you mean 'loadings'"),
        (MODELS["2PL"], {"priors": {"loadings": (0, -1)}}, "positive sd"),
        (MODELS["2PL"], {"priors": {"loadings": "wide"}}, "needs a distribution"),
        (MODELS["2PL"], {"priors": {"loadings": ([1, 2], 1)}}, "has 3 entries"),
        (MODELS["2PL"], {"nodes": 2}, "nodes must be"),
        (MODELS["numeric"], {"nodes": 21}, "only where"),
        (MODELS["mixed"], {"priors": {"factor_sd": pm.Normal.dist()}}, "positive numbers"),
        (MODELS["2PL"], {"priors": {"residuals": (1, 1)}}, "no free parameter"),
        (lv.Model(ONE + "; A1 ~~ a*A1"), {}, "different kinds"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(model, options, message, survey):
    with pytest.raises(lv.ModelError, match=message):
        model.to_pymc(survey, **options)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    arrays(
        float, st.tuples(st.integers(1, 60), st.just(3)), elements=st.sampled_from([0.0, 1.0, 2.0])
    )
)
def test_people_share_a_pattern_exactly_if_their_group_and_answers_are_equal(rows):
    first, places = kernels.distinct_rows(rows[:, 1:].copy(), rows[:, 0].astype(int))
    assert (rows[first][places] == rows).all()
    assert len(first) == len(np.unique(rows, axis=0))
