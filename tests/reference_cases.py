"""Loads R's reference cases and fits each once."""

import json
from functools import cache
from pathlib import Path

import numpy as np

import lvmodels as lv

FOLDER = Path(__file__).parent / "reference" / "cases"
LOADERS = {
    "bfi.csv": lv.datasets.bfi,
    "HolzingerSwineford1939.csv": lv.datasets.holzinger_swineford,
    "LSAT7.csv": lv.datasets.lsat7,
    "VerbalAggression.csv": lv.datasets.verbal_aggression,
}


def case_ids(*prefixes):
    return sorted(path.stem for path in FOLDER.glob("*.json") if path.stem.startswith(prefixes))


def case_data(case):
    data = LOADERS[case["data"]]()
    if "ageyr" in data:
        data["age_months"] = 12 * data["ageyr"] + data["agemo"]
    for name in {"age", "anger", "age_months"} & set(data):
        data[f"{name}_untied"] = data[name] + np.arange(len(data)) / 10_000
    used = [
        *case["items"],
        *filter(None, [case["group"]]),
        *(t["covariate"] for t in case["tests"]),
    ]
    return data.dropna(subset=used) if case["rows"] == "complete" else data


@cache
def fitted(case_id):
    case = json.loads((FOLDER / f"{case_id}.json").read_text())
    options = {"ordered": case["ordered"], "std_lv": case["std_lv"]}
    if case["ordered"]:
        options["link"] = case["link"]
    if case["group"]:
        options |= {
            "group": case["group"],
            "reference": case["group_order"][0],
            "group_equal": case["group_equal"],
        }
    estimator = case["estimator"].lower().replace("mml", "ml")
    return case, lv.Model(case["model"], **options).fit(case_data(case), estimator)
