"""The two NUTS samplers: nutpie where it is installed, and else PyMC's own."""

import pickle
import time
from collections.abc import Hashable, Sequence
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr
from joblib import cpu_count, delayed
from pymc.backends.arviz import patch_nutpie_idata
from tqdm.auto import tqdm

from lvmodels.bayes.workspace import Workspace
from lvmodels.compiling import in_float64
from lvmodels.errors import LVError
from lvmodels.parallel import workers

_TUNING_STEPS = {"nutpie": 400, "pymc": 1000}
LOW_RANK: dict[str, Any] = {"adaptation": "low_rank"}
_MOST_KEPT = 8
#: By structure, the inputs and the code of the models that were sampled last.
_recent: dict[Hashable, tuple[list[Any], Any]] = {}


def has_nutpie() -> bool:
    """Whether nutpie is installed. It has no build for Python 3.15."""
    return find_spec("nutpie") is not None


def require_nutpie(what: str) -> ModuleType:
    """The module, for what cannot do without it."""
    if not has_nutpie():
        raise LVError(f"{what} needs nutpie, which installs with lvmodels on Python 3.14 only.")
    import nutpie

    return nutpie


@in_float64()
def run_nuts(
    space: Workspace,
    var_names: Sequence[str],
    *,
    low_rank: bool,
    tune: int | None,
    chains: int,
    cores: int | None,
    seed: int | None,
    progress: bool,
    **options: Any,
) -> xr.DataTree:
    """What `pm.sample` would return. `low_rank` suits few, strongly correlated parameters."""
    model = space.model.root
    if not has_nutpie():
        options |= {"model": model, "var_names": var_names, "tune": tune or _TUNING_STEPS["pymc"]}
        return _chain_by_chain(chains, cores or cpu_count(), seed, progress, options)
    compiled, began = _compiled(space, var_names), time.perf_counter()
    idata = require_nutpie("Sampling").sample(
        compiled, tune=tune or _TUNING_STEPS["nutpie"], chains=chains,
        cores=cores, seed=int(np.random.default_rng(seed).integers(2**30)), progress_bar=progress,
        save_warmup=False, **(LOW_RANK if low_rank else {}), **options,
    )  # fmt: skip
    patch_nutpie_idata(idata, model, sampling_time=time.perf_counter() - began)
    return idata


def _compiled(space: Workspace, var_names: Sequence[str]) -> Any:
    """The model as nutpie takes it. One with the structure of an earlier model gets its code."""
    key = None if space.structure is None else tuple(space.structure)
    if key not in _recent:
        compiled = require_nutpie("Sampling").compile_pymc_model(
            space.model.root, var_names=var_names
        )
        if key is None:
            return compiled
        _recent[key] = space.inputs, compiled
    inputs, compiled = _recent[key] = _recent.pop(key)
    if len(_recent) > _MOST_KEPT:
        del _recent[next(iter(_recent))]
    for old, new in zip(inputs, space.inputs, strict=True):
        old.set_value(new.get_value())  # from which the chains' starts are computed
    return compiled.with_data(**{v.name: v.get_value() for v in compiled.shared_var_keys})


def _chain_by_chain(
    chains: int, cores: int, seed: int | None, progress: bool, options: dict[str, Any]
) -> xr.DataTree:
    """PyMC's own workers would run a user's script again, unless it guards its top level."""
    pickled = cloudpickle.dumps(options)  # joblib's own pickler cannot take a model
    tasks = (delayed(_one_chain)(rng, pickled) for rng in np.random.default_rng(seed).spawn(chains))
    running = workers(min(cores, chains), return_as="generator")(tasks)
    runs = list(tqdm(running, "Chains", total=chains, disable=not progress))
    groups = {name: node.to_dataset() for name, node in runs[0].children.items()}
    for name, first in groups.items():
        if "chain" in first.dims:
            joined = xr.concat([run[name].to_dataset() for run in runs], "chain")
            groups[name] = joined.assign_coords(chain=range(chains))
    return xr.DataTree.from_dict(groups)


@in_float64()
def _one_chain(rng: np.random.Generator, pickled: bytes) -> xr.DataTree:
    return pm.sample(
        chains=1, cores=1, random_seed=rng, nuts_sampler="pymc", progressbar=False, quiet=True,
        compute_convergence_checks=False, **pickle.loads(pickled),
    )  # fmt: skip
