"""`lvmodels check NAME` runs the module of that name in this package."""

from importlib import import_module
from pkgutil import iter_modules

from lvmodels.errors import require_choice
from simulations import checks
from simulations.runner.results import STATUSES

NAMES = [m.name.replace("_", "-") for m in iter_modules(checks.__path__) if m.name != "command"]


def check(name: str, *, replications: int | None = None, seed: int = 1, n_jobs: int = -1) -> None:
    """Measure a statistical claim of the manual by simulation.

    Parameters
    ----------
    name
        The check to run. An unknown name lists them all.
    replications
        Data sets per condition; by default as many as the manual's figures used.
    seed
        Any other seed should give the same figures, within Monte Carlo error.
    n_jobs
        Worker processes; -1 uses every core.
    """
    require_choice("The check", name, NAMES)
    module = import_module(f"{checks.__name__}.{name.replace('-', '_')}")
    print(module.__doc__)
    if replications is None:
        replications = module.REPLICATIONS
    results = module.STUDY.run(replications, seed=seed, n_jobs=n_jobs)
    print(module.summarise(results).to_string(float_format="{:.4f}".format))
    counts = results.counts()[list(STATUSES)].sum()
    print("\nFits:", ", ".join(f"{n:,} {status}" for status, n in counts.items() if n))
