"""Odd syntax and degenerate data give a result or one of our own errors, and no stray warning."""

import warnings
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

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
    if not {"`", '"'} <= set(name):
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
def test_any_model_is_fitted_or_refused(lines, ordered, std_lv, group):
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
def test_any_data_are_fitted_or_refused(n, damages, ordered, estimator, group, design):
    data = NUMERIC.assign(w=1 + NUMERIC.index % 3, k=NUMERIC.index // 4)
    data = data.assign(**{item: np.digitize(data[item], [-0.7, 0.7]) for item in ordered})[:n]
    for damage in damages:
        data = DAMAGE[damage](data)
    use(POPULATION.replace(ordered=ordered, group=group), data, estimator=estimator, **design)
