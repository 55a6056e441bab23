"""What every saved file has: the model, its items and groups, and the parameter table.

The table is saved whole rather than rebuilt from the syntax, and each free parameter names its
column in the estimates. So a file means the same whatever later versions default to or reorder.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.codebook import Codebook
from lvmodels.data.covariates import Covariate
from lvmodels.data.predictors import Predictors
from lvmodels.errors import ModelError
from lvmodels.estimation.penalty import Penalty
from lvmodels.io.saving.archive import Archive, Record
from lvmodels.io.saving.rows import read_rows, write_rows
from lvmodels.io.saving.values import (
    decode_label,
    decode_labels,
    encode_label,
    encode_labels,
    rounded_range,
)
from lvmodels.problem import Problem
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.paths import layout_of
from lvmodels.spec.writing import written_out
from lvmodels.specification import Specification

_MODEL_OPTIONS = ("ordered", "link", "std_lv", "group", "group_equal", "group_partial", "binary")


def write_problem(
    archive: Archive, model: Specification, problem: Problem, group_sizes: Floats
) -> None:
    """Everything but the estimates and the rows."""
    codebook = problem.codebook
    groups = zip(codebook.group_labels or [None], group_sizes, codebook.unasked, strict=True)
    archive["model.json"] = {
        "syntax": model.syntax,
        **{option: getattr(model, option) for option in _MODEL_OPTIONS},
        "family": model.family,
        "reference": encode_label(model.reference),
        "estimator": problem.estimator,
        "weights": problem.weights,
        "cluster": problem.cluster,
        "items": [
            {
                "name": name,
                "family": codebook.family(name),
                "range": rounded_range(*codebook.ranges[name]) if name in codebook.ranges else None,
                "categories": encode_labels(codebook.categories.get(name, ())),
            }
            for name in codebook.names
        ],
        "groups": [
            {
                "label": encode_label(label),
                "size": size,
                "unasked": unasked,
                "linked": label not in problem.unlinked,
            }
            for label, size, unasked in groups
        ],
        "parameters": [_parameter_record(row, problem.penalty) for row in problem.layout.table],
        **_covariate_records(codebook.predictors),
    }


def write_used_rows(archive: Archive, problem: Problem, covariates: Sequence[str] = ()) -> None:
    """The columns that the estimates came from."""
    design = filter(None, (problem.codebook.group, problem.weights, problem.cluster))
    named = *problem.codebook.names, *problem.codebook.predictors.terms_by_column
    write_rows(archive, problem.data, [*named, *design, *covariates])


def read_problem[M: Specification](
    archive: Archive, model_class: type[M]
) -> tuple[M, Problem, Floats]:
    """The model, the problem with any saved rows, and the groups' sizes."""
    saved = archive["model.json"]
    options = {option: saved[option] for option in _MODEL_OPTIONS}
    options["family"] = saved.get("family")
    options["reference"] = decode_label(saved["reference"])
    groups, parameters = saved["groups"], saved["parameters"]
    codebook = _codebook(saved)
    table = [_parameter(record) for record in parameters]
    model = _model(model_class, saved["syntax"], options, codebook, table)
    layout = layout_of(table, codebook.items, model.structure)
    problem = Problem(
        codebook=codebook,
        layout=layout,
        estimator=saved["estimator"],
        unlinked=[decode_label(group["label"]) for group in groups if not group["linked"]],
        weights=saved["weights"],
        cluster=saved["cluster"],
        penalty=_penalty(parameters, layout.n_free),
        _data=read_rows(archive),
    )
    return model, problem, np.array([group["size"] for group in groups], float)


def _model[M: Specification](
    model_class: type[M], syntax: str, options: Record, codebook: Codebook, table: list[Parameter]
) -> M:
    """The model as written, unless those words now mean another one: then its table, in words."""
    with suppress(ModelError):
        model = model_class(syntax, **options)
        if _meaning(model.layout(codebook).table) == _meaning(table):
            return model
    return model_class(written_out(table, codebook.predictors.terms_by_column), **options)


def _meaning(table: Sequence[Parameter]) -> set[Hashable]:
    """What a table says, however its rows and free parameters are ordered."""
    sharing = defaultdict(list)
    for row in table:
        sharing[row.free].append((row.key, row.group))
    tied = {place: frozenset(rows) for place, rows in sharing.items()}
    return {
        (row.key, row.group, row.value, row.offset, frozenset((tied[i], w) for i, w in row.slopes))
        for row in table
    }


def _codebook(saved: Record) -> Codebook:
    items, groups = saved["items"], saved["groups"]
    ordinal = [item for item in items if item["categories"]]
    labels = [] if saved["group"] is None else decode_labels(group["label"] for group in groups)
    return Codebook(
        names=tuple(item["name"] for item in items),
        categories={item["name"]: decode_labels(item["categories"]) for item in ordinal},
        link=saved["link"],
        group=saved["group"],
        group_labels=labels,
        unasked=[group["unasked"] for group in groups],
        ranges={item["name"]: tuple(item["range"]) for item in items if item["range"]},
        families={item["name"]: item["family"] for item in items if "family" in item},
        predictors=_predictors(saved),
    )


def _covariate_records(predictors: Predictors) -> Record:
    if not predictors.covariates:
        return {}
    columns = [
        {
            "name": covariate.name,
            "kind": covariate.kind,
            "levels": encode_labels(predictors.levels.get(covariate.name, ())),
            "labels": encode_labels(covariate.labels if covariate.kind != "numeric" else ()),
        }
        for covariate in predictors.covariates
    ]
    means, covs = (np.array(part).tolist() for part in (predictors.means, predictors.covs))
    return {"covariates": {"columns": columns, "means": means, "covariances": covs}}


def _predictors(saved: Record) -> Predictors:
    if "covariates" not in saved:
        return Predictors()
    columns, means, covs = (saved["covariates"][key] for key in ("columns", "means", "covariances"))
    return Predictors(
        [Covariate(c["name"], c["kind"], decode_labels(c["labels"])) for c in columns],
        {c["name"]: decode_labels(c["levels"]) for c in columns if c["levels"]},
        list(np.array(means)),
        list(np.array(covs)),
    )


def _parameter_record(row: Parameter, penalty: Penalty | None) -> Record:
    saved: Record = {"lhs": row.lhs, "op": row.op, "rhs": row.rhs, "group": row.group}
    if row.terms:
        saved |= {"terms": row.terms, "offset": row.offset}
    else:
        saved |= {"column": row.free} if row.free >= 0 else {"value": row.value}
    if row.label:
        saved["label"] = row.label
    if row.start is not None:
        saved["start"] = row.start
    if penalty is not None and row.free >= 0 and penalty.precision[row.free]:
        saved["prior"] = {"mean": penalty.mean[row.free], "precision": penalty.precision[row.free]}
    return saved


def _parameter(saved: Record) -> Parameter:
    return Parameter(
        lhs=saved["lhs"],
        op=saved["op"],
        rhs=saved["rhs"],
        group=saved["group"],
        label=saved.get("label", ""),
        free=saved.get("column", -1),
        value=saved.get("value"),
        start=saved.get("start"),
        terms=tuple((place, weight) for place, weight in saved.get("terms", ())),
        offset=saved.get("offset", 0.0),
    )


def _penalty(parameters: list[Record], n_free: int) -> Penalty | None:
    priors = {row["column"]: row["prior"] for row in parameters if "prior" in row}
    penalty = Penalty(mean=np.zeros(n_free), precision=np.zeros(n_free))
    for column, prior in priors.items():
        penalty.mean[column], penalty.precision[column] = prior["mean"], prior["precision"]
    return penalty if priors else None
