"""The models and data of `reference/methods.json`, each fitted once."""

import json
from functools import cache
from pathlib import Path

import numpy as np

import lvmodels as lv

R = json.loads((Path(__file__).parent / "reference" / "methods.json").read_text())
ABILITIES = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
TRAITS = "A =~ A2 + A3 + A4 + A5; N =~ N1 + N2 + N3 + N4"


def pupils(gaps=False):
    data = lv.datasets.holzinger_swineford()
    for j in range(1, 10) if gaps else ():
        data.loc[(np.arange(301) + 3 * j) % (5 + j) == 0, f"x{j}"] = np.nan
    return data


def adults():
    return lv.datasets.bfi().dropna(subset=list(lv.Model(TRAITS).items)).head(800)


@cache
def robust(case, more=""):
    paths = "; textual ~ visual + ageyr; speed ~ visual + agemo" * ("regressions" in case)
    model = lv.Model(ABILITIES + paths + more, group="school" if case == "groups" else None)
    return model.fit(pupils("gaps" in case), "mlr")


@cache
def ordinal(estimator, more=""):
    return lv.Model(TRAITS + more, ordered=True).fit(adults(), estimator)
