"""The stand-in that the published forest grows on: the same model, for answers as numbers."""

from dataclasses import replace

from lvmodels.model import Model
from lvmodels.problem import Problem
from lvmodels.spec.expressions import names
from lvmodels.spec.invariance import Invariance
from lvmodels.spec.layout import Layout
from lvmodels.spec.structure import Structure
from lvmodels.spec.table import build_table


def as_numeric(model: Model, problem: Problem) -> Problem:
    """The problem with category numbers as answers, to be fitted by normal-theory ML."""
    structure = _covariance_structure(model.structure)
    codebook = replace(problem.codebook, categories={})
    table = build_table(structure, codebook, _with_intercepts(model, structure), model.std_lv)
    return replace(
        problem,
        codebook=codebook,
        layout=Layout(table, codebook.items, model.factors, structure.n_first_order),
        estimator="mlr" if problem.estimator == "mlr" else "ml",
        penalty=None,
        _responses=replace(problem.responses, items=codebook.items),
    )


def _covariance_structure(written: Structure) -> Structure:
    """Without what the user wrote about thresholds and means."""
    kept = [s for s in written.statements.values() if s.op in ("=~", "~~")]
    labels = {label for s in kept for values in s.modifiers for label in values}
    for name, definition in written.definitions.items():
        if labels.issuperset(names(definition.expression)):
            labels.add(name)
            kept.append(definition)
    kept += [s for s in written.equalities if labels.issuperset(names(s.expression))]
    return replace(Structure.of(kept), blocks=written.blocks)


def _with_intercepts(model: Model, structure: Structure) -> Invariance:
    """The model's invariance, with each item's intercept in the place of its thresholds."""
    equal = model.equal_across_groups
    equal = [*equal, "intercepts"] if "thresholds" in equal else equal
    partial = [name.split("|")[0] + "~1" if "|" in name else name for name in model.group_partial]
    return Invariance.of(structure, equal, partial)
