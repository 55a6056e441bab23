"""The two NUTS samplers: nutpie where it is installed, and else PyMC's own."""

import pickle
import time
from collections.abc import Hashable, Sequence
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr
from joblib import cpu_count, delayed
from pymc.backends.arviz import patch_nutpie_idata
from tqdm.auto import tqdm

from lvmodels.arrays import Floats
from lvmodels.bayes import whitening
from lvmodels.bayes.whitening import WHITE, Whitened
from lvmodels.bayes.workspace import Workspace
from lvmodels.compiling import in_float64
from lvmodels.errors import LVError
from lvmodels.parallel import workers

_FOR_PYMC = {"tune": 1000, "target_accept": 0.8}
_MANY_DIMENSIONS = 100
LOW_RANK: dict[str, Any] = {"adaptation": "low_rank"}
_MOST_KEPT = 8


class _Compiled(NamedTuple):
    """A model as nutpie takes it, and the variables through which other numbers reach it."""

    code: Any
    inputs: list[Any]
    whitened: Whitened | None


#: By structure, the models that were sampled last.
_recent: dict[Hashable, _Compiled] = {}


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
    whiten: bool,
    chains: int,
    cores: int | None,
    seed: int | None,
    progress: bool,
    **options: Any,
) -> xr.DataTree:
    """What `pm.sample` would return. `whiten` suits few, strongly correlated parameters."""
    model, options = (
        space.model.root,
        {n: value for n, value in options.items() if value is not None},
    )
    start = whitening.flat(whitening.initial_point(model)) if whiten else np.empty(0)
    can_whiten = 0 < len(start) <= whitening.MOST_DIMENSIONS and not model.discrete_value_vars
    if not has_nutpie():
        options = _FOR_PYMC | options | {"model": model, "var_names": var_names}
        if can_whiten:
            whitened = Whitened(model, var_names)
            density = whitened.model.logp_dlogp_function(ravel_inputs=True)
            density.set_extra_values({})
            whitened.adapt(lambda: density, start)
            options["model"] = whitened.model
        idata = _chain_by_chain(chains, cores or cpu_count(), seed, progress, options)
        idata.update(pm.to_inference_data(prior={}, model=model))  # the data, which a twin lacks
        return idata
    (code, _, twin), began = _compiled(space, var_names, can_whiten), time.perf_counter()
    normal = twin.adapt(lambda: _density(code), start) if twin else None
    idata = require_nutpie("Sampling").sample(
        _current(code), chains=chains, cores=cores, progress_bar=progress, save_warmup=False,
        seed=int(np.random.default_rng(seed).integers(2**30)),
        **(LOW_RANK if whiten and not normal else {}), **(_for_nutpie(normal) | options),
    )  # fmt: skip
    if twin is not None:
        idata["posterior"] = idata["posterior"].to_dataset().drop_dims(f"{WHITE}_dim_0")
    patch_nutpie_idata(idata, model, sampling_time=time.perf_counter() - began)
    return idata


def _for_nutpie(normal: whitening.Whitening | None) -> dict[str, Any]:
    """A posterior that is all but normal leaves little to tune.

    In many dimensions, an acceptance of 0.8 would make its seven steps too short to cross it.
    """
    if not (normal and normal.is_close):
        return {"tune": 400, "target_accept": 0.8}
    return {"tune": 200, "target_accept": 0.7 if len(normal.centre) > _MANY_DIMENSIONS else 0.8}


def _compiled(space: Workspace, var_names: Sequence[str], whiten: bool) -> _Compiled:
    """A model with the structure of an earlier one gets its code."""
    key = None if space.structure is None else tuple(space.structure)
    if key not in _recent:
        whitened = Whitened(space.model.root, var_names) if whiten else None
        code = require_nutpie("Sampling").compile_pymc_model(
            whitened.model if whitened else space.model.root, var_names=var_names
        )
        if key is None:
            return _Compiled(code, space.inputs, whitened)
        _recent[key] = _Compiled(code, space.inputs, whitened)
    compiled = _recent[key] = _recent.pop(key)
    if len(_recent) > _MOST_KEPT:
        del _recent[next(iter(_recent))]
    for old, new in zip(compiled.inputs, space.inputs, strict=True):
        old.set_value(new.get_value())
    return compiled


def _current(code: Any) -> Any:
    """nutpie's model, with the numbers that its shared variables now hold."""
    return code.with_data(**{v.name: v.get_value() for v in code.shared_var_keys})


def _density(code: Any) -> whitening.Density:
    """Through the C function that nutpie calls: any other way in takes a compilation of its own."""
    current = _current(code)

    def density(point: Floats) -> tuple[float, Floats]:
        gradient, logp = np.empty(len(point)), np.empty(1)
        pointers = map(np.ctypeslib.as_ctypes, (point.copy(), gradient, logp))
        error = code.compiled_logp_func.ctypes(len(point), *pointers, current.user_data.ctypes.data)
        return -np.inf if error else logp[0], gradient

    return density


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
