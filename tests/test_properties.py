"""Valid input gives results that no name or order changes; other input, at worst our own errors."""

import warnings
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lvmodels as lv
from lvmodels.spec.syntax import parse
from lvmodels.spec.tokens import quote

ITEMS = ["a", "b", "c", "d"]
POPULATION = lv.Model("f =~ a + b + c + d")
NUMERIC = POPULATION.simulate(80, seed=1).assign(g=["x", "y"] * 40)


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


@contextmanager
def only_our_errors():
    with warnings.catch_warnings(), suppress(lv.LVError):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", lv.FitWarning)
        yield


def use(model, data, **options):
    """Ask for everything that a fit offers; one refusal does not excuse the rest."""
    with only_our_errors():
        fit = model.fit(data, **options)
        assert np.isfinite(fit.theta).all()
        for request in (
            fit.summary,
            fit.contributions,
            lambda: fit.residuals,
            lambda: fit.irt_parameters,
            lambda: fit.simulate(5, seed=1),
            lambda: fit.scores(method="map"),
            lambda: fit.scores(method="ml"),
            lambda: fit.scores(method="wle"),
            fit.dif,
            lambda: repr(fit.consistency()),
        ):
            with only_our_errors():
                request()


TOKENS = [
    *(
        "f",
        "g",
        "a",
        "b",
        "t1",
        "t0",
        "NA",
        "c",
        "start",
        "label",
        "`x y`",
        "1",
        "0",
        "-2",
        "1e999",
    ),
    *("=~", "~~", "~", "|", "==", ":=", "<", "+", "*", "(", ")", ",", ";", "\n", "#", "`", "'"),
]


@examples(500)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map(" ".join) | st.text(max_size=30))
def test_any_text_is_parsed_or_refused(text):
    with only_our_errors():
        assert lv.Model("f =~ a + b + c\n" + text).factors


@examples(200)
@given(
    st.text(st.characters(categories=["L", "N", "P", "S", "Zs"], max_codepoint=0x24F), min_size=1)
)
def test_a_quoted_name_comes_back_unchanged(name):
    assume(not {"`", '"'} <= set(name))
    assert parse(f"f =~ {quote(name)}")[0].rhs == name


MODIFIERS = ["", "0*", "1*", "-1*", "NA*", "p*", "q*", "start(0)*", "start(-1)*", "c(p, 2)*"]
FORMULAS = ["f =~ {}a", "f =~ {}d", "h =~ {}c + d", "h =~ {}f", "a ~~ {}b", "a ~~ {}a", "f ~~ {}f"]
FORMULAS += ["f ~ {}1", "b ~ {}1", "a | {}t1", "b | {}t2", "p == q", "p == 0"]


@examples(80)
@given(
    st.lists(st.tuples(st.sampled_from(FORMULAS), st.sampled_from(MODIFIERS)), max_size=3),
    st.sampled_from([(), ("a", "b"), tuple(ITEMS)]),
    st.booleans(),
    st.sampled_from([None, "g"]),
)
def test_no_model_raises_another_error_than_ours(lines, ordered, std_lv, group):
    syntax = "\n".join([POPULATION.syntax, *(line.format(modifier) for line, modifier in lines)])
    data = NUMERIC.assign(**{item: np.digitize(NUMERIC[item], [-0.7, 0.7]) for item in ordered})
    with only_our_errors():
        model = lv.Model(syntax, ordered=ordered, std_lv=std_lv, group=group)
        # Marginal ML is slow to give up on a second factor that the data do not have.
        use(model, data, estimator="wlsmv" if ordered and len(model.factors) > 1 else "ml")
        model.simulate({"x": 3, "y": 3} if group else 3, seed=1)


DAMAGE = {
    "duplicate": lambda d: d.assign(b=d["a"]),
    "mirror": lambda d: d.assign(d=-d["c"]),
    "constant": lambda d: d.assign(c=1.0),
    "constant in a group": lambda d: d.assign(c=d["c"].mask(d["g"] == "y", 1.0)),
    "nearly constant": lambda d: d.assign(a=(d.index == 0) * 1.0),
    "infinite": lambda d: d.assign(a=d["a"].mask(d.index == 0, np.inf)),
    "huge": lambda d: d.assign(d=d["d"] * 1e12),
    "tiny": lambda d: d.assign(d=d["d"] * 1e-12),
    "unanswered": lambda d: d.assign(b=np.nan),
    "holes": lambda d: d.assign(**{c: d[c].mask(d.index % 4 == i) for i, c in enumerate(ITEMS)}),
    "one answer each": lambda d: d.assign(
        **{c: d[c].where(d.index % 4 == i) for i, c in enumerate(ITEMS)}
    ),
    "silent group": lambda d: d.assign(**{c: d[c].mask(d["g"] == "y") for c in ITEMS}),
    "group of one": lambda d: d.assign(g=d["g"].mask(d.index == 1, "z")),
    "weightless group": lambda d: d.assign(w=d["w"] * (d["g"] == "x")),
    "unused label": lambda d: d.assign(g=pd.Categorical(d["g"].astype(str), list("wxyz"))),
}


@examples(150)
@given(
    st.sampled_from([80, 25, 8, 3, 2, 1, 0]),
    st.lists(st.sampled_from(sorted(DAMAGE)), max_size=2, unique=True).map(
        lambda names: sorted(names, key=list(DAMAGE).index)
    ),
    st.sampled_from([(), ("a", "b"), tuple(ITEMS)]),
    st.sampled_from(["ml", "wlsmv", "wls"]),
    st.sampled_from([None, "g"]),
    st.sampled_from([{}, {"weights": "w"}, {"cluster": "k"}]),
)
def test_no_data_raise_another_error_than_ours(n, damages, ordered, estimator, group, design):
    data = NUMERIC.assign(w=1 + NUMERIC.index % 3, k=NUMERIC.index // 4)
    data = data.assign(**{item: np.digitize(data[item], [-0.7, 0.7]) for item in ordered})[:n]
    for damage in damages:
        data = DAMAGE[damage](data)
    use(POPULATION.replace(ordered=ordered, group=group), data, estimator=estimator, **design)


SCALE = list("abcdeg")
KINDS = [(), ("b", "c", "e"), tuple(SCALE)]


def clinic_and_panel(seed, ordered):
    """Three unlike groups, one of them small, whose item c is reversed; with some holes."""
    rng = np.random.default_rng(seed)
    site = np.repeat([0, 1, 2], [90, 400, 200])
    trait = rng.normal(np.array([1.2, 0, -0.4])[site], np.array([0.7, 1, 1.2])[site])
    responses = np.outer(trait, [1, 0.8, -1.2, 0.9, 1.1, 0.7]) + rng.normal(size=(len(site), 6))
    data = pd.DataFrame(responses, columns=SCALE)
    data = data.assign(**{item: np.digitize(data[item], [-0.7, 0.7]) for item in ordered})
    data = data.mask(rng.random(data.shape) < 0.04)
    return data.assign(site=site, trait=trait, w=rng.uniform(0.5, 2, len(site)), k=data.index // 3)


@examples(12)
@given(
    st.integers(0, 1000),
    st.sampled_from(KINDS),
    st.sampled_from(["ml", "wlsmv"]),
    st.sampled_from([None, "site"]),
    st.sampled_from([{}, {"weights": "w"}, {"cluster": "k"}]),
    st.sampled_from(["", "f =~ p*b + p*d", "f =~ start(-1)*c", "f =~ NA*a; f ~~ 1*f"]),
)
def test_a_valid_model_of_valid_data_gives_everything(
    seed, ordered, estimator, group, design, line
):
    data = clinic_and_panel(seed, ordered)
    model = lv.Model(f"f =~ {' + '.join(SCALE)}; {line}", ordered=ordered, group=group)
    with warnings.catch_warnings(action="error"):
        fit = model.fit(data, estimator, **design)
        assert "The fit converged." in fit.summary()
        assert (fit.parameters.query("free")["se"] > 0).all()
        assert np.isfinite(fit.contributions()).all(axis=None)
        assert fit.residuals.abs().mean(axis=None) < 0.1
        assert len(fit.simulate(5, seed=1)) == 5
        for method in ("eap", "map", "wle"):
            assert fit.scores(method=method)["f"].corr(data["trait"]) > 0.8
        assert group is None or fit.dif()["pvalue"].between(0, 1).all()


def standings(scores):
    """Scores and their errors, free of origin, unit and direction."""
    sd = scores["f"].std()
    z = (scores["f"] - scores["f"].mean()) / sd
    return np.column_stack([z * np.sign(z[:90].mean()), scores["f_se"] / sd])


@pytest.mark.parametrize("estimator", ["ml", "wlsmv"])
@pytest.mark.parametrize("ordered", KINDS)
@examples(6)
@given(
    seed=st.integers(0, 1000),
    labels=st.permutations(["clinic", "panel", "ward"]),
    items=st.permutations(SCALE),
    names=st.permutations(SCALE),
    std_lv=st.booleans(),
    partial=st.sampled_from([[], ["d"]]),
    weights=st.sampled_from([None, "w"]),
)
def test_names_and_orders_change_only_the_origin_unit_and_direction_of_scores(
    ordered, estimator, seed, labels, items, names, std_lv, partial, weights
):
    def scores(data, items, name):
        model = lv.Model(
            "f =~ " + " + ".join(map(name, items)),
            ordered=list(map(name, ordered)),
            std_lv=std_lv,
            group="site",
            group_partial=list(map(name, partial)),
        )
        return standings(model.fit(data, estimator, weights).scores().sort_index())

    data, renamed = clinic_and_panel(seed, ordered), dict(zip(SCALE, names, strict=True))
    other = data.assign(site=np.array(labels)[data["site"]]).rename(columns=renamed)
    other = other.sample(frac=1, random_state=seed)[sorted(other)]
    assert_allclose(scores(other, items, renamed.get), scores(data, SCALE, str), atol=0.002)


def test_a_prior_of_ones_own_takes_its_correlations_from_no_one_group():
    data = lv.datasets.holzinger_swineford()
    model = lv.Model("f =~ x1 + x2 + x3; g =~ x4 + x5 + x6", group="school")
    fits = [model.replace(reference=school).fit(data) for school in data["school"].unique()]
    first, second = (fit.calibration.shared_prior((0, 1)).cov for fit in fits)
    assert first[0, 1] > 0.3
    assert_allclose(first, second, atol=1e-3)
