"""The two NUTS samplers: nutpie where it is installed, and else PyMC's own."""

import pickle
from collections.abc import Callable
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr
from joblib import cpu_count, delayed
from tqdm.auto import tqdm

from lvmodels.compiling import in_float64
from lvmodels.errors import LVError
from lvmodels.parallel import workers

_TUNING_STEPS = {"nutpie": 400, "pymc": 1000}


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
    model: pm.Model,
    rebuild: Callable[[], pm.Model],
    *,
    low_rank: bool,
    tune: int | None,
    chains: int,
    cores: int | None,
    seed: int | None,
    progress: bool,
    **options: Any,
) -> xr.DataTree:
    """`pm.sample`, to which `options` go. `low_rank` suits few, strongly correlated parameters.

    Worker processes call `rebuild`, since a model's custom distribution does not survive pickling.
    """
    sampler = "nutpie" if has_nutpie() else "pymc"
    options |= {"nuts_sampler": sampler, "compute_convergence_checks": False}
    options["tune"] = tune or _TUNING_STEPS[sampler]
    if sampler == "pymc":
        return _chain_by_chain(rebuild, chains, cores or cpu_count(), seed, progress, options)
    return pm.sample(
        model=model, chains=chains, cores=cores, random_seed=seed, progressbar=progress,
        quiet=not progress, nuts={"adaptation": "low_rank" if low_rank else "diag"}, **options,
    )  # fmt: skip


def _chain_by_chain(
    build: Callable[[], pm.Model],
    chains: int,
    cores: int,
    seed: int | None,
    progress: bool,
    options: dict[str, Any],
) -> xr.DataTree:
    """PyMC's own workers would run a user's script again, unless it guards its top level."""
    pickled = cloudpickle.dumps((build, options))  # joblib's own pickler cannot take priors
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
    build, options = pickle.loads(pickled)
    return pm.sample(
        model=build(), chains=1, cores=1, random_seed=rng, progressbar=False, quiet=True, **options
    )
