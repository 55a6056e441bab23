"""The user's tensors in the likelihood, and the trait in the user's likelihood."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc.testing import mock_sample
from scipy.special import expit, softmax

import lvmodels as lv
from lvmodels.likelihood.posterior import integrated

ITEMS = ["y1", "y2", "y3", "y4", "y5", "y6"]
SCALE = lv.twopl(ITEMS)
SLOPES, THRESHOLDS = np.linspace(1.2, 2.2, 6), np.linspace(-1, 1, 6)


@pytest.fixture(scope="module")
def data():
    """The trait rises by .5 with x, whose higher values also find y1 easier by 1."""
    rng = np.random.default_rng(1)
    x = rng.choice([-1.0, 0.0, 1.0], 800)
    trait = rng.normal(0.5 * x)
    logits = trait[:, None] * SLOPES - THRESHOLDS + x[:, None] * np.eye(6)[0]
    answers = pd.DataFrame(1.0 * (rng.random(logits.shape) < expit(logits)), columns=ITEMS)
    answers = answers.mask(rng.random(logits.shape) < 0.05)
    answers.iloc[3] = np.nan
    return answers.assign(x=x, trait=trait).set_index(pd.RangeIndex(100, 900))


@pytest.fixture(scope="module")
def post(data):
    x = data["x"].to_numpy()
    with pm.Model():
        effects = {"trait_mean": {"theta": pm.Normal("slope") * x}}
        effects["item_shift"] = {"y1": pm.Normal("bias") * x}
        return SCALE.sample(data, seed=1, chains=2, draws=700, cores=1, **effects)


def from_the_prior(pymc_model, draws=2):
    idata = mock_sample(draws, model=pymc_model, chains=1, random_seed=1)
    return xr.DataTree.from_dict({"posterior": idata["posterior"].to_dataset()})


def test_a_latent_regression_with_bias_recovers_both(post):
    for name, truth in (("slope", 0.5), ("bias", 1.0)):
        draws = post.idata["posterior"][name]
        assert abs(draws.mean() - truth) < 3 * draws.std() < 0.5 * truth


def test_the_verdict_covers_the_users_variables(post):
    assert post.converged and {"slope", "bias"} < set(post.convergence.index)
    idata = post.idata.copy(deep=True)
    idata["posterior"]["bias"][0] += 1
    assert "most on bias" in replace(post, idata=idata).status


def test_scores_and_checks_allow_for_each_persons_parameters(post, data):
    scores = (
        post.scores(prior="group", draws=20)
        .squeeze()
        .to_dataframe()
        .join(data)
        .dropna(subset="score")
    )
    assert len(scores) == 799
    nodes, x = np.linspace(-6, 6, 61), scores[["x"]].to_numpy()
    chances = expit(nodes[:, None] * SLOPES - THRESHOLDS + x[..., None] * np.eye(6)[0])
    logp = np.nansum(np.log(abs(1 - scores[ITEMS].to_numpy()[:, None] - chances)), axis=2)
    under_the_truth = softmax(logp - 0.5 * (nodes - 0.5 * x) ** 2, axis=1) @ nodes
    assert np.corrcoef(scores["score"], under_the_truth)[0, 1] > 0.995
    values = post.plausible_values(10, seed=1).squeeze().dropna("person")
    slope = post.idata["posterior"]["slope"].mean().item()
    assert np.polyfit(scores["x"], values.T, 1)[0].mean() == pytest.approx(slope, abs=0.04)
    assert values.var("draw", ddof=1).mean() == pytest.approx((scores["sd"] ** 2).mean(), rel=0.06)
    assert post.calibration.population.cov.item() == pytest.approx(1 + slope**2 * 2 / 3, abs=0.02)
    assert post.predictive_checks(draws=40, seed=1).summary()["share_outside"].max() < 0.3
    assert post.person_fit(draws=5, seed=1).people["pvalue"].mean() == pytest.approx(0.5, abs=0.05)
    assert post.loo().elpd > -SCALE.fit(data).measures["aic"] / 2 + 30
    with pytest.raises(lv.ModelError, match="differ by person"):
        post.scores(data[:10])


def test_personal_parameters_are_saved_only_with_the_people(post, tmp_path):
    with pytest.raises(lv.ModelError, match="include_data=True"):
        post.save(tmp_path / "post.lvm")
    post.save(tmp_path / "post.lvm", include_data=True)
    xr.testing.assert_allclose(lv.load(tmp_path / "post.lvm").scores(draws=2), post.scores(draws=2))


@pytest.mark.parametrize(
    "model",
    [
        lv.Model("f =~ A2 + A3 + A5; g =~ N1 + N2 + A5", ordered=True),
        lv.Model("f =~ A2 + A3 + A5 + A1; A2 ~~ A1", ordered=["A1", "A2", "A3"], group="gender"),
        lv.Model("f =~ A2 + A3; g =~ N1 + N2; h =~ E3 + E4; top =~ f + g + h", group="gender"),
    ],
)
def test_each_person_gets_the_likelihood_and_scores_of_their_own_model(model, bfi, uncompiled):
    data, p = bfi[:200], len(model.items)
    x = ((data["age"] - 30) / 20).to_numpy()
    plausible = {"loadings": (0.7, 0.1), "factor_sd": pm.LogNormal.dist(0, 0.1)}
    if not model.ordinal_items:
        plausible |= {"intercepts": (4, 0.1), "residual_sd": pm.LogNormal.dist(0, 0.1)}
    with pm.Model() as pymc_model:
        b = pm.Normal("b", 0.3, 0.1, shape=2 + 2 * p)
        model.to_pymc(
            data, priors=plausible,
            trait_mean={model.factors[-1]: b[0] * x}, trait_sd={"f": pt.exp(b[1] * x)},
            item_shift=x[:, None] * b[2 : 2 + p], item_slope=pt.exp(x[:, None] * b[2 + p :]),
        )  # fmt: skip
    idata = from_the_prior(pymc_model, draws=1)
    loglik = pm.compute_log_likelihood(
        idata, model=pymc_model, progressbar=False, extend_inferencedata=False
    )
    post, b = (
        lv.Posterior.from_idata(model, data, idata),
        idata["posterior"]["b"].to_numpy().ravel(),
    )
    scores, sample = post.scores(prior="group"), post.problem.sample
    for i in range(8):
        m = post.problem.layout.matrices(post.theta[0, 0], sample.group[i])
        sd = np.exp(b[1] * x[i] * np.eye(len(m.paths))[0])
        m = m._replace(
            factor_means=m.factor_means + b[0] * x[i] * np.eye(len(sd))[-1],
            factor_cov=m.factor_cov * np.outer(sd, sd),
            intercepts=m.intercepts + x[i] * b[2 : 2 + p],
            loadings=m.loadings * np.exp(x[i] * b[2 + p :, None]),
        )
        alone = integrated(sample.items, m, sample.values[[i]])
        assert loglik["answers"][0, 0, i] == pytest.approx(alone.loglik[0], abs=0.003)
        np.testing.assert_allclose(scores["score"][i], alone.means[0], atol=0.003)
        np.testing.assert_allclose(scores["sd"][i] ** 2, alone.variances[0], atol=0.003)

    inputs, start = pymc_model.value_vars, pymc_model.initial_point()
    logp, others = pymc_model.logp(pymc_model["answers"]), [start[v.name] for v in inputs[1:]]
    function = pytensor.function(inputs, [logp, pt.grad(logp, inputs[0])])
    slope = (function(1e-5 * b, *others)[0] - function(-1e-5 * b, *others)[0]) / 2e-5
    assert function(0 * b, *others)[1] @ b == pytest.approx(slope, rel=1e-3)


def test_tensors_by_item_or_group_move_the_calibration_and_score_new_people(bfi, uncompiled):
    model, shift = lv.grm(["A2", "A3", "A5"], group="gender"), np.array([[0, 0, 0], [1.0, 0, 0]])
    with pm.Model() as pymc_model:
        parameters = {"loadings": pm.LogNormal("loadings", 0, 0.1, shape=3)}
        parameters |= {"factor_means": [0.3], "factor_sd": [1.2]}
        parameters["thresholds"] = pm.Normal("centre", -1, 0.1, shape=(3, 1)) + np.arange(-2.0, 3)
        model.to_pymc(bfi[:300], parameters=parameters, item_shift=shift, item_slope=[1, 2, 1])
    idata = from_the_prior(pymc_model, draws=1)
    post = lv.Posterior.from_idata(model, bfi[:300], idata)
    second = post.calibration.groups[1]
    np.testing.assert_allclose(second.loadings.T, idata["posterior"]["loadings"][0] * [1, 2, 1])
    np.testing.assert_allclose(second.intercepts, shift[1])
    pm.compute_log_likelihood(idata, model=pymc_model, progressbar=False)
    loglik = idata["log_likelihood"]["answers"][0, 0]
    np.testing.assert_allclose(loglik, post.calibration.loglik(bfi[:300]), atol=1e-3)
    assert post.scores(bfi[300:305])["score"].notnull().all()


def test_the_trait_is_the_factor_on_its_own_scale_for_every_row(data, uncompiled):
    model = lv.Model(f"f =~ {' + '.join(ITEMS)}; f ~~ 4*f; f ~ 3*1", ordered=True, link="logit")
    pymc_model = model.to_pymc(data, integrate=False, trait_mean=2 * data["x"])
    assert pymc_model.named_vars_to_dims["trait"] == ("person", "factor")
    assert pymc_model.coords["person"] == tuple(data.index)
    trait, latent = pm.draw([pymc_model["trait"], pymc_model["latent"]], random_seed=1)
    np.testing.assert_allclose(trait, 3 + 2 * data[["x"]] + 2 * latent)


def test_an_outcome_model_is_most_likely_at_its_true_slope(data, uncompiled):
    outcome = np.random.default_rng(2).normal(0.5 * data["trait"], 0.5)
    known = {"loadings": SLOPES, "thresholds": THRESHOLDS}
    x, nodes = data["x"], np.linspace(-5, 5, 31)
    with pm.Model() as pymc_model:
        SCALE.to_pymc(
            data, integrate=False, parameters=known, trait_mean=0.5 * x, item_shift={"y1": x}
        )
        pm.Normal("outcome", pm.Flat("slope") * pymc_model["trait"][:, 0], 0.5, observed=outcome)
    logp = pymc_model.compile_logp(pymc_model.observed_RVs, sum=False)

    def loglik(slope):
        at_nodes = [sum(logp({"latent": np.full((800, 1), z), "slope": slope})) for z in nodes]
        return np.log(softmax(-0.5 * nodes**2) @ np.exp(at_nodes)).sum()

    assert loglik(0.5) > max(loglik(0.4), loglik(0.6))


def test_scales_with_different_people_share_a_model(bfi, uncompiled, tmp_path):
    scales = {
        "a": (lv.grm(["A2", "A3", "A5"]), bfi[:200]),
        "n": (lv.grm(["N1", "N2", "N3"]), bfi[150:300]),
    }
    with pm.Model() as pymc_model:
        spread = pm.HalfNormal("spread")
        for name, (model, rows) in scales.items():
            with pm.Model(name):
                model.to_pymc(rows, priors={"loadings": pm.Normal.dist(1, spread)})
    idata = from_the_prior(pymc_model)
    pm.compute_log_likelihood(idata, model=pymc_model, progressbar=False)
    post = lv.Posterior.from_idata(*scales["n"], idata)
    expected = post.calibrations(2)[0].loglik(bfi[150:300])
    np.testing.assert_allclose(idata["log_likelihood"]["n::answers"][0, 0], expected, atol=1e-3)
    post.save(tmp_path / "post.lvm")
    loaded = lv.load(tmp_path / "post.lvm")
    assert loaded.name == "n" and "n::loadings" in loaded.idata["posterior"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda d: {"trait_mean": {"theta": pm.Normal("b") * np.ones(799)}}, r"\(799,\).*\(800,\)"),
        (
            lambda d: {"trait_mean": {"theta": d["x"][::-1]}},
            r"\(800,\), is on other people.*\(800,\)",
        ),
        (lambda d: {"trait_mean": {"teta": 1.0}}, "one of 'theta', not 'teta'"),
        (
            lambda d: {"trait_mean": pm.Normal("b") * d["y1"].to_numpy()},
            "missing or infinite in row 1",
        ),
        (lambda d: {"trait_mean": "x"}, "numbers or a tensor"),
        (lambda d: {"trait_sd": {"theta": d["x"]}}, "must be positive"),
        (lambda d: {"item_shift": pm.Normal("b", shape=(6, 800))}, r"\(6, 800\).*\(800, 6\)"),
        (lambda d: {"parameters": {"loadings": np.ones(5)}}, r"\(5,\).*\(6,\)"),
        (
            lambda d: {"parameters": {"loadings": SLOPES}, "priors": {"loadings": (0, 1)}},
            "replaced",
        ),
    ],
)
def test_a_tensor_that_does_not_suit_the_data_is_refused(options, message, data, uncompiled):
    with pm.Model(), pytest.raises(lv.ModelError, match=message):
        SCALE.to_pymc(data, **options(data))


def test_another_scales_people_are_not_taken_for_these(data, uncompiled):
    with pm.Model() as pymc_model:
        with pm.Model("first"):
            SCALE.to_pymc(data[:400], integrate=False)
        with pm.Model("second"), pytest.raises(lv.ModelError, match="on other people"):
            SCALE.to_pymc(data[400:], trait_mean=2 * pymc_model["first::trait"])
