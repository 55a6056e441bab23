"""The jobs that we are timed on beside peers, each with a yardstick for its answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import lvmodels as lv
from forest import GrownForest, LVForest, LVTree
from lvmodels.arrays import Floats
from simulations import designs
from simulations.benchmarks.yardsticks import item_response_loss
from simulations.moderation_designs import planted
from simulations.reference_integral import LOGIT, Graded

#: Named arrays: slopes and intercepts, scores, a chi-square, or people's leaves.
type Answer = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """`task` names what a peer must do with `data`; `ours` is timed, and `read` gives its answer.

    `error` judges an answer, given ours; lower is better, and within `tolerance` is a tie.
    """

    title: str
    task: str
    target: float
    data: pd.DataFrame
    ours: Callable[[], Any]
    read: Callable[[Any], Answer]
    error: Callable[[Answer, Answer], float]
    tolerance: float
    syntax: str = ""
    n_trees: int = 1
    warm_up: Callable[[], Any] | None = None  # loads what `ours` has compiled, if that is too long


def jobs(seed: int, published_trees: int) -> Iterator[Job]:
    """Every job, on data drawn from this seed."""
    yield from _forests(np.random.default_rng([seed, 1]), published_trees)
    yield from _item_response(np.random.default_rng([seed, 2]))
    yield from _other_families(np.random.default_rng([seed, 4]))
    yield from _factor_analysis()
    yield _five_graded_factors()
    yield from _regressions()
    yield _moderation(np.random.default_rng([seed, 5]))


def _forests(rng: np.random.Generator, published_trees: int) -> Iterator[Job]:
    survey = designs.simulation1(rng)
    given = survey.papers_model, survey.covariates

    def first_trees(grown: GrownForest) -> Answer:
        leaves = np.zeros((min(grown.settings.n_trees, 200), len(survey.data)), int)
        numbers = grown.space.numbers(survey.data)
        for i, rows in grown.trees.members(range(len(grown.trees.leaves)), numbers):
            trees = grown.trees.leaves[i].trees
            leaves[np.ix_(trees[trees < len(leaves)], rows)] = i
        return {"leaves": leaves}

    def impurity(answer: Answer, _: Answer) -> float:
        """The share of people outside their leaf's commonest true subgroup."""
        tables = (
            pd.crosstab(leaves, survey.subgroup) for leaves in np.atleast_2d(answer["leaves"])
        )
        return 1 - float(np.mean([table.max(axis=1).sum() for table in tables])) / len(survey.data)

    def grow_and_score(forest: LVForest) -> GrownForest:
        grown = forest.fit(survey.data)
        grown.scores()
        return grown

    quiet: dict[str, Any] = {"seed": 1, "progress": False}
    published = partial(LVForest.published, *given, **quiet)
    default = partial(LVForest, *given, **quiet)
    # The paper's model anchors itself, so only the plain one is scored by moderation.
    moderated = LVForest(survey.model, survey.covariates, **quiet)
    for title, target, forest in (
        ("Published forest of 1,000, per tree", 2000, published(n_trees=1000)),
        (
            f"Published forest of {published_trees:,}, per tree",
            5000,
            published(n_trees=published_trees),
        ),
        ("Default forest of 200, per tree", 500, default(n_trees=200)),
        ("Default forest of 500, per tree", 1000, default(n_trees=500)),
        ("Default forest of 500 with moderated scores, per tree", 1000, moderated),
        ("One tree over 30 covariates", 1000, LVTree(*given, **quiet)),
    ):
        yield Job(
            title,
            "tree" if forest.is_single_tree else "random_tree",
            target,
            survey.data,
            partial(grow_and_score, forest),
            first_trees,
            impurity,
            0.05,  # the peer has time for only a few trees, which say no more about its accuracy
            survey.model.syntax,
            forest.n_trees,
            partial(grow_and_score, replace(forest, n_trees=1, check_leaves=False)),
        )


def _item_response(rng: np.random.Generator) -> Iterator[Job]:
    group = np.arange(4800) % 5
    means, sds = np.r_[0, rng.uniform(-1, 1, 4)], np.r_[1, rng.uniform(0.7, 1.4, 4)]
    pooled = _logit_answers(rng.normal(means[group], sds[group]), 15, 2, rng)
    binary = _logit_answers(rng.normal(size=4800), 15, 2, rng)
    trait = rng.normal(size=50_000)
    graded = _logit_answers(trait, 20, 5, rng)

    yield _calibrating("Five-group 2PL, 4,800 x 15", "multigroup", 20, pooled.assign(group=group))
    yield _calibrating("2PL with SEs, 4,800 x 15", "twopl", 10, binary)
    yield _calibrating("Graded with SEs, 50,000 x 20", "graded", 10, graded)
    fit = lv.grm(graded.columns).fit(graded)
    yield Job(
        "Its EAP scores",
        "eap",
        5,
        graded,
        lambda: fit.scores(graded),
        lambda s: {"scores": s["theta"]},
        lambda answer, _: float(np.sqrt(np.mean((np.ravel(answer["scores"]) - trait) ** 2))),
        1e-4,
    )


def _other_families(rng: np.random.Generator) -> Iterator[Job]:
    def answers(family: str, n_items: int, steps: list[float]) -> pd.DataFrame:
        lines = []
        for j in range(n_items):
            cuts = enumerate(rng.uniform(-1.5, 1.5) + np.array(steps), 1)
            lines.append(f"theta =~ {rng.uniform(0.8, 2):.2f}*y{j}")
            lines += [f"y{j} | {cut:.2f}*t{k}" for k, cut in cuts]
        data = lv.Model("\n".join(lines), family=family).simulate(4800, rng).astype(int)
        return data - data.min()

    partial_credit, guessing = (
        answers("gpcm", 15, [-1.5, -0.5, 0.5, 1.5]),
        answers("threepl", 30, [0]),
    )
    yield _calibrating("Partial credit with SEs, 4,800 x 15", "gpcm", 10, partial_credit)
    yield _calibrating("3PL with SEs, 4,800 x 30", "threepl", 10, guessing)


def _calibrating(title: str, task: str, target: int, data: pd.DataFrame) -> Job:
    by_group, preset = "group" in data, {"gpcm": lv.gpcm, "threepl": lv.threepl}.get(task, lv.grm)
    model = preset(data.columns.drop("group", errors="ignore"), group="group" if by_group else None)

    def fit() -> lv.Fit:
        fitted = model.fit(data)
        _ = by_group or fitted.parameters
        return fitted

    def error(answer: Answer, _: Answer) -> float:
        return item_response_loss(answer, data, task)

    return Job(title, task, target, data, fit, _item_parameters, error, 0.01)


def _factor_analysis() -> Iterator[Job]:
    scales, syntax = lv.datasets.BFI_SCALES, _bfi_syntax()
    numeric, ordinal = lv.Model(syntax), lv.Model(syntax, ordered=True)
    data = lv.datasets.bfi()[list(numeric.items)].dropna().astype(int)

    def fitting(title: str, task: str, target: int, model: lv.Model, estimator: str) -> Job:
        def fit() -> pd.Series:
            fitted = model.fit(data, estimator)
            _ = fitted.parameters
            return fitted.measures

        return Job(
            title,
            task,
            target,
            data,
            fit,
            lambda measures: {"chisq": measures["chisq_unscaled"]},
            lambda answer, _: float(np.squeeze(answer["chisq"])),
            0.5,
            syntax,
        )

    yield fitting("Five-factor CFA of the bfi, ML", "cfa", 5, numeric, "ml")
    yield fitting("The same, WLSMV", "wlsmv", 5, ordinal, "wlsmv")
    fit = ordinal.fit(data, "wlsmv")
    yield Job(
        "Its MAP scores",
        "map",
        200,
        data,
        lambda: fit.scores(data, "map"),
        lambda s: {"scores": s[list(scales)]},
        lambda answer, ours: float(
            np.abs(np.subtract(answer["scores"], ours["scores"].to_numpy())).max(axis=None)
        ),
        0.005,
        syntax,
    )


def _five_graded_factors() -> Job:
    model = lv.Model(_bfi_syntax(), ordered=True, link="logit", std_lv=True)
    data = lv.datasets.bfi()[list(model.items)]

    def read(parameters: pd.DataFrame) -> Answer:
        items = Graded.of(parameters, list(data), LOGIT)
        return {"slopes": items.loadings, "cov": items.factor_cov, "intercepts": -items.thresholds}

    def error(answer: Answer, _: Answer) -> float:
        """Minus the log-likelihood, on the same points for everyone."""
        slopes, cov, intercepts = (np.array(answer[k]) for k in ("slopes", "cov", "intercepts"))
        items = Graded(slopes, cov, -intercepts, LOGIT)
        return -items.loglik(data - 1, 1024, np.random.default_rng(0)).sum()

    title = "Five graded factors of the bfi, with SEs"
    return Job(
        title, "five_graded", 200, data, lambda: model.fit(data).parameters, read, error, 0.5
    )


def _moderation(rng: np.random.Generator) -> Job:
    survey = planted("smooth", rng)
    moderate = partial(lv.twopl(survey.items).moderate, survey.data, survey.covariates)

    def read(moderated: lv.Moderated) -> Answer:
        return {"scores": moderated.scores(prior="group")["theta"].to_numpy()}

    def error(answer: Answer, _: Answer) -> float:
        """The RMS gap to the best possible scores."""
        return survey.errors(np.array(answer["scores"]))[0]

    title = "Moderated 2PL, 2,000 x 12"
    return Job(title, "moderate", 500, survey.data, moderate, read, error, 0.005)


def _bfi_syntax() -> str:
    scales = lv.datasets.BFI_SCALES.items()
    return "\n".join(f"{factor} =~ {' + '.join(items)}" for factor, items in scales)


def _regressions() -> Iterator[Job]:
    pupils, bfi = lv.datasets.holzinger_swineford().drop(columns="school"), lv.datasets.bfi()
    bfi = bfi.assign(gender=bfi["gender"] == "male").dropna().astype(int)
    tests = [f"f{k} =~ x{3 * k - 2} + x{3 * k - 1} + x{3 * k}" for k in (1, 2, 3)]
    scales = [f"{s} =~ " + " + ".join(f"{s}{k}" for k in range(1, 6)) for s in "ACENO"]
    # One variable a line, and only one final outcome, or semopy would read another model.
    mimic = ["f1 ~ ageyr + agemo", "f2 ~ f1 + ageyr", "f3 ~ f1 + f2"]
    mediation = ["A ~ age + gender", "C ~ A + education", "E ~ A + C", "N ~ E + age", "O ~ E + N"]

    def job(title: str, task: str, data: pd.DataFrame, lines: list[str], **options: Any) -> Job:
        model = lv.Model("\n".join(lines), **options)
        measure = "loglik" if options else "chisq"

        def fit() -> Answer:
            fitted = model.fit(data)
            _ = fitted.parameters
            return {measure: fitted.measures[measure]}

        def error(answer: Answer, _: Answer) -> float:
            return float(np.squeeze(answer[measure])) * (-2 if options else 1)

        data = data[[*model.items, *model.covariates]]
        return Job(f"Regressions: {title}", task, 3, data, fit, dict, error, 0.5, model.syntax)

    yield job("path model, 301 x 5", "path", pupils, ["x4 ~ x1 + ageyr", "x5 ~ x4", "x6 ~ x5"])
    yield job("MIMIC, 301 x 11", "mimic", pupils, [*tests, *mimic])
    yield job("mediation among the bfi's factors", "mediation", bfi, [*scales, *mediation])
    graded = {"ordered": True, "link": "logit", "std_lv": True}
    yield job("graded, on two covariates", "latent", bfi, [scales[0], "A ~ age + gender"], **graded)


def _logit_answers(
    trait: Floats, n_items: int, n_categories: int, rng: np.random.Generator
) -> pd.DataFrame:
    response = np.outer(trait, rng.uniform(0.8, 2, n_items)) + rng.logistic(
        size=(len(trait), n_items)
    )
    steps = 1.3 * (np.arange(1, n_categories) - n_categories / 2)
    thresholds = steps + rng.uniform(-1.5, 1.5, (n_items, 1))
    return pd.DataFrame((response[:, :, None] > thresholds).sum(axis=2)).add_prefix("y")


def _item_parameters(fit: lv.Fit) -> Answer:
    items, traits = fit.calibration.groups[0], fit.calibration.distributions
    return {
        "slopes": items.loadings[:, 0],
        "intercepts": -items.thresholds,
        "guessing": expit(items.extras),
        "means": [trait.mean[0] for trait in traits],
        "variances": [trait.cov[0, 0] for trait in traits],
    }
