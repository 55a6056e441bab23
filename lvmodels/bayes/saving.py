"""A posterior: its draws, and as much of its `idata` as says nothing of any one person."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from lvmodels.arrays import Floats
from lvmodels.bayes import free
from lvmodels.bayes.draws import Draws
from lvmodels.errors import ModelError
from lvmodels.io.saving.archive import Archive, Record, writing
from lvmodels.io.saving.problems import read_problem, write_problem, write_used_rows
from lvmodels.io.saving.values import decode_labels, encode_labels
from lvmodels.specification import Specification


def save_posterior(
    model: Specification, draws: Draws, group_sizes: Floats, path: str | Path, include_data: bool
) -> None:
    """See `Posterior.save`."""
    groups = {name: node.to_dataset() for name, node in draws.idata.children.items()}
    if not include_data:
        if draws.effects.is_personal:
            raise ModelError(
                "These draws hold parameters for each person, without which they would give other "
                "scores. Save them with include_data=True."
            )
        kept = [name for name in ("posterior", "sample_stats") if name in groups]
        groups = {name: _impersonal(groups[name], draws) for name in kept}
    with writing(path, "posterior") as archive:
        write_problem(archive, model, draws.problem, group_sizes)
        archive["draws.npy"] = draws.theta
        archive["idata.json"] = {
            name: _write_group(archive, name, group) for name, group in groups.items()
        }
        if draws.scope:
            archive["scope.json"] = draws.scope
        if include_data:
            write_used_rows(archive, draws.problem)


def read_posterior(archive: Archive, model_class: type[Specification]) -> tuple[Any, ...]:
    """The inverse of `save_posterior`: the fields of a `Posterior`."""
    model, problem, sizes = read_problem(archive, model_class)
    groups = {name: _read_group(archive, saved) for name, saved in archive["idata.json"].items()}
    scope = archive["scope.json"] if "scope.json" in archive else ""  # noqa: SIM401
    return model, problem, archive["draws.npy"], sizes, xr.DataTree.from_dict(groups), scope


def _impersonal(group: xr.Dataset, draws: Draws) -> xr.Dataset:
    """Any dimension that we did not name ourselves might run over people."""
    ours = [*map(free.dimension, free.variable_names(draws.problem.layout)), "item", "item_group"]
    kept = {"chain", "draw", *(free.scoped(draws.scope, name) for name in ours)}
    return group.drop_dims(set(group.dims) - kept)


def _write_group(archive: Archive, name: str, group: xr.Dataset) -> Record:
    variables = {}
    for place, (variable, values) in enumerate(group.data_vars.items()):
        if values.dtype != object:
            member = f"idata/{name}/{place}.npy"
            archive[member] = values.to_numpy()
            variables[variable] = {"dims": values.dims, "member": member}
    coords = {dim: encode_labels(group.indexes[dim]) for dim in group.dims if dim in group.indexes}
    return {"variables": variables, "coords": coords}


def _read_group(archive: Archive, saved: Record) -> xr.Dataset:
    variables = {n: (v["dims"], archive[v["member"]]) for n, v in saved["variables"].items()}
    coords = {
        dim: pd.Index(decode_labels(labels), tupleize_cols=False)
        for dim, labels in saved["coords"].items()
    }
    return xr.Dataset(variables, coords)
