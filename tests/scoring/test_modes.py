"""MAP, ML and WLE scores are the modes of the true likelihood, found here by brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import lvmodels as lv
from lvmodels.generating.answers import simulate
from lvmodels.generating.population import population

CUTS = np.array([-np.inf, -1, 0, 1, np.inf])
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(101)


def peak(height, bounds=(-9, 9)):
    """The place of a function's maximum, and the standard error that its curvature gives."""
    at = optimize.minimize_scalar(lambda f: -height(f), bounds=bounds).x
    return at, 0.01 / np.sqrt(2 * height(at) - height(at + 0.01) - height(at - 0.01))


def chance(y, mean, sd, kind):
    """Of an answer from 1 to 4, or the density of a numeric one; 1 if it is missing."""
    if np.isnan(y):
        return np.ones_like(mean)
    if kind == "normal":
        return stats.norm.pdf(y, mean, sd)
    if kind == "gpcm":
        log_odds = np.multiply.outer(mean, np.arange(4)) - np.r_[0, CUTS[1:4].cumsum()]
        return special.softmax(log_odds, axis=-1)[..., int(y) - 1]
    cdf = special.ndtr if kind == "probit" else special.expit
    return cdf((CUTS[int(y)] - mean) / sd) - cdf((CUTS[int(y) - 1] - mean) / sd)


def answers_of(lines, families, n):
    cuts = [f"{y} | -1*t1 + 0*t2 + 1*t3" for y, kind in families.items() if kind != "normal"]
    model = lv.Model("\n".join([*lines, *cuts]), family=families)
    data = model.simulate(n, seed=1).astype(float)
    return population(model, 1), data.mask(np.random.default_rng(1).random(data.shape) < 0.1)


def pair_loglik(answers, families, covariance, f):
    """Items a and b share a normal part of their residuals, which is summed out."""
    size = abs(covariance) ** 0.5
    pair = (
        chance(answers[y], f + effect * NODES, (1 - size**2) ** 0.5, families[y])
        for y, effect in (("a", size), ("b", covariance / size))
    )
    others = [chance(answers[y], np.array(f), 1.0, families[y]) for y in "cd"]
    return np.log(WEIGHTS @ np.prod(list(pair), axis=0) * np.prod(others) + 1e-300)


@pytest.mark.parametrize("covariance", [0.7, -0.5])
@pytest.mark.parametrize("b", ["probit", "normal"])
@pytest.mark.parametrize("method", ["map", "ml"])
def test_modes_allow_for_a_residual_covariance(method, b, covariance):
    families = {"a": "probit", "b": b, "c": "probit", "d": "grm"}
    calibration, data = answers_of(["f =~ a + b + c + d", f"a ~~ {covariance}*b"], families, 25)
    scores = calibration.scores(data, method)
    extreme = data.isin([1, np.nan]).all(axis=1) | data.isin([4, np.nan]).all(axis=1)
    assert np.isinf(scores["f"]).equals(extreme & (method == "ml"))
    for row, answers in data[~extreme].iterrows():
        at, error = peak(
            lambda f, y=answers: (
                pair_loglik(y, families, covariance, f) - (method == "map") * f**2 / 2
            )
        )
        assert scores.loc[row, "f"] == pytest.approx(at, abs=0.005)
        assert scores.loc[row, "f_se"] == pytest.approx(error, rel=0.02)


def test_wle_with_a_residual_covariance_is_near_warms_for_the_pairs_joint_answers():
    families = dict.fromkeys("abcd", "probit")
    calibration, _ = answers_of(["f =~ a + b + c + d", "a ~~ 0.7*b"], families, 1)
    patterns = pd.DataFrame(itertools.product([1, 2, 3, 4], repeat=4), columns=list("abcd"))
    trait = np.linspace(-3.5, 3.5, 141)
    responses = trait[:, None] + 0.7**0.5 * NODES
    alone = np.array([chance(y, trait, 1.0, "probit") for y in (1, 2, 3, 4)])
    paired = np.array([chance(y, responses, 0.3**0.5, "probit") for y in (1, 2, 3, 4)])
    p = np.einsum("atq,btq,q,ct,dt->abcdt", paired, paired, WEIGHTS, alone, alone).reshape(256, -1)
    first = np.gradient(p, trait, axis=1)
    skew = (first * np.gradient(first, trait, axis=1) / p).sum(axis=0)
    equation = np.gradient(np.log(p), trait, axis=1) + skew / (2 * (first**2 / p).sum(axis=0))
    expected = [np.interp(0, -row, trait) for row in equation]
    assert_allclose(calibration.scores(patterns, "wle")["f"], expected, atol=0.035)  # linearised


BLOCKS = {"f1": "ab", "f2": "cd", "f3": "eh"}
SECOND_ORDER = [
    *(f"{f} =~ {a} + 1.5*{b}; {f} ~~ 0.5*{f}" for f, (a, b) in BLOCKS.items()),
    "g =~ f1 + 0.7*f2 + 1.2*f3; f2 ~ 0.4*1",
]


@pytest.mark.parametrize(
    "kinds", [["probit"], ["grm"], ["gpcm"], ["normal"], ["probit", "normal", "gpcm"]], ids=str
)
def test_a_second_order_factors_ml_score_integrates_the_first_order_ones_out(kinds):
    families = dict(zip("abcdeh", itertools.cycle(kinds)))
    calibration, data = answers_of(SECOND_ORDER, families, 12)
    scores = calibration.scores(data, "ml")

    def loglik(answers, g):
        total = 0.0
        for (a, b), mean in zip(BLOCKS.values(), [g, 0.4 + 0.7 * g, 1.2 * g], strict=True):
            f = mean + 0.5**0.5 * NODES
            both = chance(answers[a], f, 1, families[a]) * chance(
                answers[b], 1.5 * f, 1, families[b]
            )
            total += np.log(WEIGHTS @ both + 1e-300)
        return total

    extreme = data.isin([1, np.nan]).all(axis=1) | data.isin([4, np.nan]).all(axis=1)
    assert np.isinf(scores["g"]).equals(extreme)
    for row, answers in data[~extreme].iterrows():
        at, error = peak(lambda g, y=answers: loglik(y, g))
        assert scores.loc[row, "g"] == pytest.approx(at, abs=0.01)
        assert scores.loc[row, "g_se"] == pytest.approx(error, rel=0.03)


@pytest.mark.parametrize("kind", ["probit", "gpcm"])
def test_a_second_order_factors_wle_is_finite_and_nearly_unbiased(kind):
    calibration, _ = answers_of(SECOND_ORDER, dict.fromkeys("abcdeh", kind), 1)
    people = simulate(calibration, 1500, 1, with_factors=True)
    scores = calibration.scores(people, "wle")["g"]
    assert np.isfinite(scores).all()
    assert np.polyfit(people["g"], scores, 1) == pytest.approx([1, 0], abs=0.1)


def test_a_second_order_factors_ml_score_ignores_the_prior():
    calibration, data = answers_of(SECOND_ORDER, dict.fromkeys("abcdeh", "probit"), 12)
    assert_allclose(calibration.scores(data, "ml", (1, 3)), calibration.scores(data, "ml"))


#: Easy, weak items and hard, steep ones, so that luck and skill explain some answers equally well.
SLOPES = np.array([1.0, 1.2, 0.8, 2.0, 4.0, 4.0, 3.5])
PLACES = np.array([-1.5, -1.0, -0.5, -1.0, 0.8, 1.0, 1.3])
GUESSES = np.array([0.2, 0.25, 0.1, 0.2, 0.15, 0.2, 0.1])
PATTERNS = np.array(list(itertools.product([0, 1], repeat=7)))


def guessing_items(factor, prefix):
    rows = enumerate(zip(SLOPES, SLOPES * PLACES, special.logit(GUESSES), strict=True))
    return "\n".join(
        f"{factor} =~ {a}*{prefix}{j}; {prefix}{j} | {t}*t1 + {g}*logit_guess"
        for j, (a, t, g) in rows
    )


def right(trait):
    return GUESSES + (1 - GUESSES) * special.expit(SLOPES * (trait[:, None] - PLACES))


def guessing_loglik(trait):
    """Patterns x trait values."""
    wrong = np.log1p(-GUESSES) + special.log_expit(SLOPES * (PLACES - trait[:, None]))
    return PATTERNS @ np.log(right(trait)).T + (1 - PATTERNS) @ wrong.T


@pytest.mark.parametrize("method", ["map", "ml"])
def test_with_guessing_the_score_is_the_highest_of_several_maxima(method):
    calibration = population(lv.Model(guessing_items("f", "y"), family="threepl"), 1)
    trait = np.linspace(-25, 8, 16_501)
    heights = guessing_loglik(trait) - (method == "map") * trait**2 / 2
    n_peaks = (np.diff(np.sign(np.diff(heights, prepend=-np.inf))) < 0).sum(axis=1)
    assert (n_peaks > 1).sum() > 5
    expected = trait[heights.argmax(axis=1)]
    expected[expected == -25], expected[expected == 8] = -np.inf, np.inf
    assert np.isneginf(expected[1:]).any() == (method == "ml")  # some are below chance
    scores = calibration.scores(pd.DataFrame(PATTERNS).add_prefix("y"), method)
    assert_allclose(scores["f"], expected, atol=0.002)


def test_with_guessing_on_two_correlated_factors_map_is_the_highest_maximum():
    syntax = "\n".join([guessing_items("f", "y"), guessing_items("g", "z"), "f ~~ 0.7*g"])
    calibration = population(lv.Model(syntax, family="threepl"), 1)
    pairs = np.random.default_rng(1).integers(len(PATTERNS), size=(300, 2))
    data = pd.DataFrame(PATTERNS[pairs].reshape(-1, 14), columns=calibration.codebook.names)
    scores = calibration.scores(data, "map")

    def log_prior(f, g):
        return -(f**2 - 1.4 * f * g + g**2) / (2 * 0.51)

    trait = np.linspace(-4, 4, 161)
    loglik, prior = guessing_loglik(trait), log_prior(trait[:, None], trait)
    highest = [(loglik[a][:, None] + loglik[b] + prior).max() for a, b in pairs]
    f, g, rows = scores["f"].to_numpy(), scores["g"].to_numpy(), np.arange(len(pairs))
    reached = guessing_loglik(f)[pairs[:, 0], rows] + guessing_loglik(g)[pairs[:, 1], rows]
    assert (reached + log_prior(f, g) > np.array(highest) - 1e-6).all()


def test_with_guessing_wle_solves_warms_equation():
    calibration = population(lv.Model(guessing_items("f", "y"), family="threepl"), 1)
    scores = calibration.scores(pd.DataFrame(PATTERNS).add_prefix("y"), "wle")["f"].to_numpy()
    below, p, above = (right(scores + step) for step in (-1e-3, 0, 1e-3))
    first, second = (above - below) / 2e-3, (above - 2 * p + below) / 1e-6
    slope, skew, information = (
        (first * part / (p * (1 - p))).sum(axis=1) for part in (PATTERNS - p, second, first)
    )
    assert_allclose(slope + skew / (2 * information), 0, atol=1e-3)


def assert_highest(scores, trait, heights, tolerance):
    """Each score is as high as the best of these trait values, at whose ends it is infinite."""
    reached = [np.interp(score, trait, row) for score, row in zip(scores, heights, strict=True)]
    assert_allclose(reached, heights.max(axis=1), atol=tolerance)


@pytest.mark.parametrize("method", ["map", "ml"])
def test_guessing_and_a_residual_covariance_together_give_the_highest_maximum(method):
    families = {"a": "probit", "b": "normal", "c": "probit", "d": "probit"}
    lines = ["f =~ 0.5*a + 0.5*b + 0.5*c + 0.5*d; a ~~ 0.6*b", guessing_items("f", "y")]
    guessing = {f"y{j}": "threepl" for j in range(7)}
    lines += [f"{y} | -1*t1 + 0*t2 + 1*t3" for y in "acd"]
    model = lv.Model("\n".join(lines), family=families | guessing)
    data = model.simulate(len(PATTERNS), seed=1).astype(float).assign(c=np.nan, d=np.nan)
    data[list(guessing)] = PATTERNS
    trait = np.linspace(-15, 10, 2501)
    # Given b, the response behind a is normal.
    b, a = data[["b"]].to_numpy(), data[["a"]].to_numpy(int)
    response = stats.norm(0.5 * trait + 0.6 * (b - 0.5 * trait), 0.8)
    pair = (response.cdf(CUTS[a]) - response.cdf(CUTS[a - 1])) * stats.norm.pdf(b, 0.5 * trait)
    heights = guessing_loglik(trait) + np.log(pair + 1e-300) - (method == "map") * trait**2 / 2
    assert_highest(population(model, 1).scores(data, method)["f"], trait, heights, 1e-3)


def test_with_guessing_a_second_order_factors_ml_score_is_the_highest_maximum():
    lines = [guessing_items(f, f"{f}_") + f"; {f} ~~ 0.3*{f}" for f in ("e", "f", "h")]
    model = lv.Model("\n".join([*lines, "g =~ e + f + h"]), family="threepl")
    data = model.simulate(100, seed=1).astype(int)
    trait = np.linspace(-14, 8, 441)
    first_order = (trait[:, None] + 0.3**0.5 * NODES).ravel()
    by_pattern = np.log(np.exp(guessing_loglik(first_order)).reshape(128, len(trait), -1) @ WEIGHTS)
    heights = by_pattern[data.to_numpy().reshape(-1, 3, 7) @ 2 ** np.arange(6, -1, -1)].sum(axis=1)
    assert_highest(population(model, 1).scores(data, "ml")["g"], trait, heights, 0.01)
