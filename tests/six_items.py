"""One factor with six numeric, mixed or ordinal items, for tests in several folders."""

import lvmodels as lv

SYNTAX = "f =~ a + b + c + d + e + g"
TRUTH = "f =~ a + 0.8*b + 1.2*c + 0.9*d + 1.1*e + 0.7*g"
KINDS = {"numeric": [], "mixed": ["b", "c", "e"], "ordinal": list("abcdeg")}
ROUTES = [
    ("numeric", "ml"),
    ("numeric", "wlsmv"),
    ("mixed", "ml"),
    ("mixed", "wls"),
    ("ordinal", "ml"),
    ("ordinal", "wlsmv"),
]


def graded(syntax, ordered, **options):
    lines = [f"{item} | -0.8*t1 + 0.1*t2 + 1*t3" for item in ordered]
    return lv.Model("\n".join([syntax, *lines]), ordered=ordered, **options)


def sample(kind, n=600, seed=1):
    return graded(TRUTH, KINDS[kind]).simulate(n, seed).astype(float)


def studies(kind, n=500):
    model = graded(f"{TRUTH}; f ~ c(0, 0.5, -0.4)*1", KINDS[kind], group="study")
    return model.simulate(dict.fromkeys("xyz", n), seed=2)
