"""Two-group surveys that tests in several folders share."""

from functools import cache

import lvmodels as lv

ITEMS = list("abcdeg")
SYNTAX = "f =~ " + " + ".join(ITEMS)


def survey(ordered, shift=0.0, n=800, seed=1):
    """Group y is 0.5 higher in the trait, and finds the first item harder by `shift`."""
    lines = [SYNTAX, "f ~ c(0, 0.5)*1"]
    for item in ITEMS:
        by = shift * (item == "a")
        graded = f"{item} | c(-0.5, {by - 0.5})*t1 + c(0.7, {by + 0.7})*t2"
        lines.append(graded if item in ordered else f"{item} ~ c(0, {-by})*1")
    model = lv.Model("\n".join(lines), ordered=ordered, group="group")
    return model.replace(syntax=SYNTAX), model.simulate({"x": n, "y": n}, seed)


@cache
def agreeableness():
    return lv.grm(lv.datasets.BFI_SCALES["agree"], group="gender").fit(lv.datasets.bfi())
