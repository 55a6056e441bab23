"""Text is read as it was meant, or refused by its real cause."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lvmodels as lv
from lvmodels.spec.syntax import parse
from lvmodels.spec.tokens import quote

BASE = "f =~ A2 + a*A3 + b*A4 + A5\n"


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("f = ~ a + b; a ~ ~ b", "f =~ a + b; a ~~ b"),
        ("f =\u02dc a + \u22120.5\u2217b; a \u223c\u223c b", "f =~ a + -0.5*b; a ~~ b"),
        ("\ufefff\u00a0\uff1d\uff5e a\u200b \uff0b b", "f =~ a + b"),
        ("f =~ a + label(\u201cp\u201d)*b", "f =~ a + p*b"),
        ("f =~ a + b # one\rg =~ c + d\r\nc ~~ a", "f =~ a + b; g =~ c + d; c ~~ a"),
        ("g =~ c\nf\n =~\n a +\n\n + b + # more\n d\n + e +", "g =~ c; f =~ a + b + d + e"),
        ("g =~ c\nf +\n h =~ a", "g =~ c; f =~ a; h =~ a"),
        ("f =~ c(\n1,\n2\n)*a", "f =~ c(1, 2)*a"),
        ("f =~ 1/4*a + (3 - 2*2^-1)*b + -2^2*c + 2L*d", "f =~ 0.25*a + 2*b + (-4)*c + 2*d"),
        ("f =~ 0.5?a + c(1, -2)?b", "f =~ start(0.5)*a + start(c(1, -2))*b"),
        ("f =~ c(rep('p', 2), q)*a + fixed(2)*b", "f =~ c(p, p, q)*a + 2*b"),
        ("f =~ pi*pi + 'pi'*NA", "f =~ 3.141592653589793*`pi` + `pi`*`NA`"),
        ("a + b ~ 0", "a ~ 0*1; b ~ 0*1"),
    ],
)
def test_other_spellings_mean_the_same(written, plain):
    assert parse(written) == parse(plain)


def test_regressions_are_read_into_statements():
    read = [(s.lhs, s.op, s.rhs, s.modifiers) for s in parse("y ~ b*x + z; f ~ 1 + age")]
    assert read == [
        ("y", "~", "x", (("b",),)),
        ("y", "~", "z", ()),
        ("f", "~1", "", ()),
        ("f", "~", "age", ()),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a > 0", "Inequality"),
        ("a <= b", "Inequality"),
        ("A2 ~~ lower(0)*A2", "Bounds"),
        ("a == b^2", "Non-linear"),
        ("p := a*b; p == 1", "Non-linear"),
        ("a == 1; 2*a == 3", "cannot hold"),
        ("f =~ m*A2; m == 2", r"freed by NA\*"),
        ("a == b/0", "not finite"),
        ("a == bb", "labelled 'bb'. Did you mean 'b'"),
        ("p := a + q", "labelled 'q'"),
        ("p := q; q := p", "in terms of itself"),
        ("p := a; p := b", "twice"),
        ("a := b", "both a label"),
        ("p := system('ls')", r"system\(\) is not supported"),
        ("p := " + "(" * 500 + "a" + ")" * 500, "nested"),
        ("efa('e')*g + efa('e')*h =~ C1 + C2", "Exploratory"),
        ("level: 1", "Multilevel"),
        ("f ~ A2:A3", "Interactions"),
        ("g <~ C1 + C2", "Formative"),
        ("g =~ C1 + 2*pi*C2", "two values"),
        ("g =~ C1 + (2*a)*C2", "write a constraint"),
        ("g =~ C1 + -a*C2", "write a constraint"),
        ("g =~ C1 + Inf*C2", "finite"),
        ("g =~ C1 + sqrt(-1)*C2", "finite"),
        ("g =~ C1 + 0.5.1*C2", "neither a finite number nor a label"),
        ("g =~ C1 + a*(C2 + C3)", "one variable"),
        ("g =~ C1 - C2", "negative value"),
        ("g =~ C1 + C2\nC3", "no operator"),
        ("g =~ C1 + C2 h =~ C3", "own line"),
        ("g = C1 + C2", "no operator"),
        ("g ~= C1 + C2", "operators are"),
        ("g =~ C1 + label('p)*C2", "not closed"),
        ("g =~ C1 + 2\u00d7C2", "U\\+00D7"),
        ("A2 ~ 3", r"3\*1"),
        ("f =~ equal('f=~A6')*A5", "names no parameter"),
        ("f =~ equal('z')*A5", "no other parameter"),
        ("f =~ equal('f=~A3')*A5", "has the label 'a'"),
        ("group: 1", "before the first"),
    ],
)
def test_what_is_not_understood_is_refused_by_its_cause(text, cause, bfi):
    with pytest.raises(lv.ModelError, match=cause):
        lv.Model(BASE + text).fit(bfi)


def test_blocks_go_to_the_groups_that_they_name(bfi):
    syntax = "group: female\nf =~ A2 + 2*A3 + A4\ngroup: male\nf =~ A2 + 0.5*A3 + A4"
    model = lv.Model(syntax, group="gender", reference="male", group_equal=[])
    table = model.prepare(bfi).layout.table
    assert [row.value for row in table if row.name == "f=~A3"] == [0.5, 2]
    with pytest.raises(lv.ModelError, match="the groups are"):
        lv.Model(syntax, group="third", group_equal=[]).fit(bfi)
    with pytest.raises(lv.ModelError, match=r"group_equal=\[\]"):
        lv.Model(syntax, group="gender")


@pytest.mark.parametrize("in_syntax", ["NFC", "NFD"])
@pytest.mark.parametrize("in_data", ["NFC", "NFD"])
def test_names_in_any_script_and_normal_form_are_names(in_syntax, in_data, bfi, tmp_path):
    names = {"A2": "ख़ुशी१", "A3": "ความสุข", "A4": "hài_lòng", "A5": "بی\u200cشک"}
    data = bfi.rename(columns={k: unicodedata.normalize(in_data, v) for k, v in names.items()})
    items = [unicodedata.normalize(in_syntax, name) for name in names.values()]
    options = {"group": "gender", "ordered": items[2:3], "group_partial": items[2:3]}
    fit = lv.Model("मन =~ " + " + ".join(items), **options).fit(data)
    plain = lv.Model("f =~ A2 + A3 + A4 + A5", group="gender", ordered="A4", group_partial="A4")
    assert_allclose(fit.theta, plain.fit(bfi).theta)
    fit.save(tmp_path / "fit.lvm", include_data=True)
    assert_allclose(lv.load(tmp_path / "fit.lvm").scores(), fit.scores(data))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"]), min_size=1, max_size=6))
def test_any_name_survives_quoting(name):
    name = unicodedata.normalize("NFC", "x" + name.replace('"', ""))
    assert parse(f"f =~ {quote(name)} + y")[0].rhs == name


ARITHMETIC = st.recursive(
    st.integers(1, 9).map(lambda n: (str(n), float(n))),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map(lambda p: (f"({p[0][0]} - {p[1][0]})", p[0][1] - p[1][1])),
        st.tuples(inner, inner).map(lambda p: (f"{p[0][0]} * {p[1][0]}", p[0][1] * p[1][1])),
        inner.map(lambda p: (f"-{p[0]} / 4", -p[1] / 4)),
    ),
    max_leaves=8,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(ARITHMETIC)
def test_a_computed_modifier_has_its_value(computed):
    text, value = computed
    assert parse(f"f =~ ({text})*x")[0].modifiers == ((pytest.approx(value),),)
