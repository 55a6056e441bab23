"""A posterior: its draws, and as much of its `idata` as says nothing of any one person."""

from pathlib import Path

import pandas as pd
import xarray as xr

from lvmodels.bayes.free import DIMS
from lvmodels.bayes.posterior import Posterior
from lvmodels.io.saving.archive import Archive, Record, writing
from lvmodels.io.saving.problems import read_problem, write_problem, write_used_rows
from lvmodels.io.saving.values import decode_labels, encode_labels


def save_posterior(post: Posterior, path: str | Path, include_data: bool = False) -> None:
    """See `Posterior.save`."""
    groups = {name: node.to_dataset() for name, node in post.idata.children.items()}
    if not include_data:
        kept = [name for name in ("posterior", "sample_stats") if name in groups]
        groups = {name: _impersonal(groups[name]) for name in kept}
    with writing(path, "posterior") as archive:
        write_problem(archive, post.model, post.problem, post.group_sizes)
        archive["draws.npy"] = post.theta
        archive["idata.json"] = {
            name: _write_group(archive, name, group) for name, group in groups.items()
        }
        if include_data:
            write_used_rows(archive, post.problem)


def read_posterior(archive: Archive) -> Posterior:
    """The inverse of `save_posterior`."""
    model, problem, sizes = read_problem(archive)
    groups = {name: _read_group(archive, saved) for name, saved in archive["idata.json"].items()}
    return Posterior(model, problem, archive["draws.npy"], sizes, xr.DataTree.from_dict(groups))


def _impersonal(group: xr.Dataset) -> xr.Dataset:
    """Any dimension that we did not name ourselves might run over people."""
    return group.drop_dims(set(group.dims) - {"chain", "draw", *DIMS.values()})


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
    variables = {n: (own["dims"], archive[own["member"]]) for n, own in saved["variables"].items()}
    coords = {
        dim: pd.Index(decode_labels(labels), tupleize_cols=False)
        for dim, labels in saved["coords"].items()
    }
    return xr.Dataset(variables, coords)
