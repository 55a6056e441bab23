"""A forest as a file: the fit to everyone, and tables of its distinct nodes, splits and leaves."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forest.scale.links import Link
from forest.scoring.ensemble import Ensemble
from forest.settings import Settings
from forest.trees.records import Cut, Leaf, LeafFit, Node, Split, Trees
from forest.trees.rules import Condition, CovariateSpace, narrowed
from lvmodels import Model
from lvmodels.partition import (
    ChiSquare,
    Covariate,
    loading,
    saving,
)

#: A JSON object, or a row of a table.
type Record = dict[str, Any]

_TEST_FIELDS = ("name", "unscaled", "df", "n", "n_groups", "scaling", "shift")


def save_forest(
    ensemble: Ensemble, overview: pd.Series, path: str | Path, include_data: bool
) -> None:
    """See `GrownForest.save`."""
    trees, link = ensemble.trees, ensemble.link
    tables = {
        "nodes": map(_node_record, trees.nodes),
        "splits": map(_split_record, trees.splits),
        "leaves": map(
            _leaf_record, trees.leaves, link.shifts, link.scales, link.errors, strict=True
        ),
        "link": link.table.to_dict("records"),
    }
    used = {split.cut.left.covariate for split in trees.splits}
    space = ensemble.space if include_data else ensemble.space.without_long_lists(used)
    rows_with = ensemble.space.names if include_data else None
    with saving(path, "forest", ensemble.root, rows_with) as members:
        members["forest.json"] = {
            "single_tree": ensemble.settings.is_single_tree,
            "settings": _settings_record(ensemble.settings),
            "covariates": _covariate_records(space, members.encode),
            "n_people": space.n_people,
            "overview": dict(zip(overview.index, members.encode(overview), strict=True)),
        }
        for name, records in tables.items():
            members[f"{name}.parquet"] = records
        if ensemble.is_moderated:
            members.write_correction(ensemble.correction)


def load_forest(
    path: str | Path, *, forest: type[Settings], tree: type[Settings]
) -> tuple[Ensemble, pd.Series]:
    """The ensemble and its overview. Its settings are of the class `forest` or `tree`."""
    with loading(path, "forest") as (root, members):
        saved = members["forest.json"]
        nodes, splits, leaves, indicators = (
            members[f"{name}.parquet"] for name in ("nodes", "splits", "leaves", "link")
        )
        ensemble = Ensemble(
            settings=_settings(saved, root.model, tree if saved["single_tree"] else forest),
            root=root,
            space=_space(saved["covariates"], saved.get("n_people", nodes[0]["n"]), members.decode),
            trees=Trees(
                nodes=_nodes(nodes),
                splits=[_split(split) for split in splits],
                leaves=[_leaf(leaf) for leaf in leaves],
            ),
            link=Link(
                shifts=np.array([leaf["shifts"] for leaf in leaves]),
                scales=np.array([leaf["scales"] for leaf in leaves]),
                table=pd.DataFrame(indicators),
                errors=np.array([_link_errors(leaf) for leaf in leaves]),
                covariates=[covariate["name"] for covariate in saved["covariates"]],
            ),
        )
        members.read_correction(ensemble.correction)
        overview = saved["overview"]
        return ensemble, pd.Series(members.decode(overview.values()), list(overview), dtype=float)


def _settings_record(settings: Settings) -> Record:
    names = [field.name for field in fields(Settings) if field.name not in ("model", "covariates")]
    saved = {name: getattr(settings, name) for name in names}
    if settings.priors:
        saved["priors"] = {name: list(prior) for name, prior in settings.priors.items()}
    if not isinstance(settings.parameters, str):
        saved["parameters"] = list(settings.parameters)
    return saved


def _settings(saved: Record, model: Model, kind: type[Settings]) -> Settings:
    options = {"scoring": "leaves"} | saved["settings"]  # format 1 knew no other
    if options["priors"]:
        options["priors"] = {name: tuple(prior) for name, prior in options["priors"].items()}
    names = [covariate["name"] for covariate in saved["covariates"]]
    return kind(model, names, **options)


def _covariate_records(space: CovariateSpace, encode: Callable[[Any], list[Any]]) -> list[Record]:
    return [
        {
            "name": covariate.name,
            "kind": covariate.kind,
            "labels": encode(covariate.labels),
            "typical": space.typical[c],
            "had_missing": space.had_missing[c],
            "n_rare": space.n_rare[c],
            "by_frequency": space.by_frequency[c],
        }
        for c, covariate in enumerate(space.covariates)
    ]


def _space(
    saved: list[Record], n_people: int, decode: Callable[[Any], list[Any]]
) -> CovariateSpace:
    return CovariateSpace(
        covariates=[Covariate(c["name"], c["kind"], decode(c["labels"])) for c in saved],
        typical=[covariate["typical"] for covariate in saved],
        had_missing=[covariate["had_missing"] for covariate in saved],
        n_rare=[covariate.get("n_rare", 0) for covariate in saved],
        n_people=n_people,
        by_frequency=[covariate.get("by_frequency", []) for covariate in saved],
    )


def _condition_record(condition: Condition) -> Record:
    return {
        "covariate": int(condition.covariate),
        "low": float(condition.low),
        "high": float(condition.high),
        "missing": bool(condition.missing),
        "levels": condition.levels,
    }


def _condition(saved: Record) -> Condition:
    return Condition(
        covariate=saved["covariate"],
        low=saved["low"],
        high=saved["high"],
        missing=saved["missing"],
        levels=None if saved["levels"] is None else tuple(saved["levels"]),
    )


def _node_record(node: Node) -> Record:
    condition = node.condition and _condition_record(node.condition)
    return {"n": node.n, "parent": node.parent, "condition": condition}


def _nodes(saved: list[Record]) -> list[Node]:
    """A node's rule is its parent's and one more condition; parents come first."""
    nodes = [Node(rule=(), n=saved[0]["n"])]
    for record in saved[1:]:
        condition = _condition(record["condition"])
        rule = narrowed(nodes[record["parent"]].rule, condition)
        nodes.append(Node(rule=rule, n=record["n"], parent=record["parent"], condition=condition))
    return nodes


def _split_record(split: Split) -> Record:
    return {
        "node": split.node,
        "children": split.children,
        "left": _condition_record(split.cut.left),
        "right": _condition_record(split.cut.right),
        "log_pvalue": float(split.cut.log_pvalue),
        "gain": float(split.cut.gain),
        "drivers": split.cut.drivers,
        "trees": split.trees.astype(np.int32),
    }


def _split(saved: Record) -> Split:
    cut = Cut(
        left=_condition(saved["left"]),
        right=_condition(saved["right"]),
        log_pvalue=saved["log_pvalue"],
        gain=saved["gain"],
        drivers=tuple(saved["drivers"]),
    )
    left, right = saved["children"]
    return Split(
        node=saved["node"], cut=cut, children=(left, right), trees=np.array(saved["trees"])
    )


def _leaf_record(leaf: Leaf, shifts: np.ndarray, scales: np.ndarray, errors: np.ndarray) -> Record:
    fit = leaf.fit
    return {
        "node": leaf.node,
        "trees": leaf.trees.astype(np.int32),
        "verdict": fit.verdict,
        "detail": fit.detail,
        "estimates": fit.theta,
        "answers": None if fit.answers is None else fit.answers.tolist(),
        "stability_pvalue": float(fit.pvalue),
        "confidence": float(fit.confidence),
        "test": fit.test and {name: getattr(fit.test, name) for name in _TEST_FIELDS},
        "shifts": shifts,
        "scales": scales,
        "link_errors": errors.ravel(),
        "is_rough": fit.is_rough,
    }


def _leaf(saved: Record) -> Leaf:
    fit = LeafFit(
        verdict=saved["verdict"],
        detail=saved["detail"],
        theta=_array(saved["estimates"]),
        answers=_array(saved["answers"]),
        pvalue=saved["stability_pvalue"],
        test=saved["test"] and ChiSquare(**saved["test"]),
        confidence=saved["confidence"],
        is_rough=saved.get("is_rough", False),
    )
    return Leaf(node=saved["node"], fit=fit, trees=np.array(saved["trees"]))


def _link_errors(saved: Record) -> np.ndarray:
    """Format 1 took the leaves' estimates as known."""
    return np.reshape(saved.get("link_errors", [0.0] * 4 * len(saved["shifts"])), (-1, 2, 2))


def _array(numbers: Any) -> np.ndarray | None:
    return None if numbers is None else np.array(numbers, float)
