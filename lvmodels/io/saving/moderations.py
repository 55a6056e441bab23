"""A moderated model, beside the fit to everyone that it grew from.

The basis and the directions are saved whole, so a file means the same whatever later versions
would choose.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.data.covariates import Covariate
from lvmodels.inference.estimates import Estimates
from lvmodels.io.saving.archive import Archive, Record, writing
from lvmodels.io.saving.fits import write_fit
from lvmodels.io.saving.problems import write_used_rows
from lvmodels.io.saving.values import decode_labels, encode_labels
from lvmodels.moderation.analysis import Moderation
from lvmodels.moderation.basis import Basis, Term
from lvmodels.moderation.bias import Bias
from lvmodels.moderation.calibration import ModeratedCalibration
from lvmodels.moderation.directions import Direction, Directions
from lvmodels.moderation.population import Population
from lvmodels.moderation.rules import Condition

KIND = "moderated model"
_TABLES = ("items", "gaps", "interactions")
_ARRAYS = ("theta", "coefficients", "draws", "mimicry", "origin", "unit")


def save_moderation(
    single: Estimates, moderation: Moderation, path: str | Path, include_data: bool
) -> None:
    """See `Moderated.save`."""
    with writing(path, KIND) as archive:
        write_fit(archive, single)
        write_moderation(archive, moderation)
        if include_data:
            write_used_rows(archive, single.problem, moderation.calibration.basis.names)


def write_moderation(archive: Archive, moderation: Moderation) -> None:
    """The members under moderation/, which a forest may have too."""
    calibration = moderation.calibration
    archive["moderation/model.json"] = {
        "converged": bool(moderation.converged),
        "loglik": moderation.loglik,
        "terms": [_term_record(term) for term in calibration.basis.terms],
        "rules": [
            [encode_labels(_flat(part)) for part in rule] for rule in calibration.basis.rules
        ],
        "means": calibration.basis.means,
        "directions": [direction._asdict() for direction in calibration.directions.each],
    }
    for name in _ARRAYS:
        archive[f"moderation/{name}.npy"] = getattr(calibration, name)
    archive["moderation/effects.json"] = _table_record(moderation.effects)
    write_bias(archive, moderation.bias, "moderation")


def read_moderation(archive: Archive, single: Estimates) -> Moderation:
    """The inverse of `write_moderation`."""
    saved, population = archive["moderation/model.json"], Population.of(single.problem.layout)
    directions = [Direction(**d | {"places": np.array(d["places"])}) for d in saved["directions"]]
    rules = [tuple(_condition(decode_labels(part)) for part in rule) for rule in saved["rules"]]
    calibration = ModeratedCalibration(
        single=single.calibration,
        population=population,
        basis=Basis([_term(term) for term in saved["terms"]], np.array(saved["means"]), rules),
        directions=Directions(directions, population.width),
        **{name: archive[f"moderation/{name}.npy"] for name in _ARRAYS},
    )
    effects, bias = _table(archive["moderation/effects.json"]), read_bias(archive, "moderation")
    return Moderation(calibration, effects, bias, saved["loglik"], saved["converged"])


def write_bias(archive: Archive, bias: Bias, folder: str) -> None:
    """Its tables, in a folder of the archive."""
    for name in _TABLES:
        archive[f"{folder}/{name}.json"] = _table_record(getattr(bias, name))


def read_bias(archive: Archive, folder: str) -> Bias:
    """The inverse of `write_bias`."""
    return Bias(*(_table(archive[f"{folder}/{name}.json"]) for name in _TABLES))


def _flat(condition: Condition) -> list[Any]:
    return [condition.term, condition.low, condition.high, condition.negated, *condition.levels]


def _condition(saved: list[Any]) -> Condition:
    term, low, high, negated, *levels = saved
    return Condition(term, low, high, tuple(levels), negated)


def _term_record(term: Term) -> Record:
    covariate = term.covariate
    return {
        "name": covariate.name,
        "kind": covariate.kind,
        "labels": encode_labels(covariate.labels),
        "knots": term.knots,
        "curves": term.curves.T,
        "levels": encode_labels(term.levels),
        "n_missing": term.n_missing,
        "n_rare": term.n_rare,
    }


def _term(saved: Record) -> Term:
    knots, curves = saved["knots"], saved["curves"]
    return Term(
        covariate=Covariate(saved["name"], saved["kind"], decode_labels(saved["labels"])),
        knots=np.array(knots, float),
        curves=np.reshape(curves, (len(curves), len(knots))).T,
        levels=np.array(decode_labels(saved["levels"]), float),
        n_missing=saved["n_missing"],
        n_rare=saved["n_rare"],
    )


def _table_record(table: pd.DataFrame) -> Record:
    return {
        name: {"dtype": str(table[name].dtype), "values": encode_labels(table[name])}
        for name in table
    }


def _table(saved: Record) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.Series(decode_labels(column["values"]), dtype=column["dtype"])
            for name, column in saved.items()
        }
    )
