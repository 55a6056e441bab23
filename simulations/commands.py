"""`lvmodels simulate` reruns a published study and sets its results beside the paper's."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from lvmodels.errors import ModelError

_FORESTS = Parameter(group="Options of the forest studies", negative="")
_EAP = Parameter(group="Options of the EAP study", negative="")


def simulate(
    study: Literal["forest1", "forest2", "forest3", "eap"],
    *,
    out: Path,
    replications: int | None = None,
    seed: int = 1,
    n_jobs: int = -1,
    scheduler: str | None = None,
    trees: Annotated[int | None, _FORESTS] = None,
    as_run: Annotated[bool, _FORESTS] = False,
    method: Annotated[Literal["eap", "map"] | None, _EAP] = None,
    items: Annotated[int | None, _EAP] = None,
    categories: Annotated[int | None, _EAP] = None,
    missing: Annotated[float | None, _EAP] = None,
    biased_items: Annotated[int | None, _EAP] = None,
    unscaled_traits: Annotated[bool, _EAP] = False,
) -> None:
    """Rerun a simulation study of the two papers. The same command resumes a stopped run.

    Parameters
    ----------
    study
        The LV Forest paper's Simulation 1, 2 or 3, or the multigroup EAP study.
    out
        The folder for summary.csv, results.csv, counts.csv and the figures.
    replications
        Data sets per condition; by default the paper's 1, 100, 1 and 500.
    seed
        Any other seed should give the same figures, within Monte Carlo error.
    n_jobs
        Worker processes; -1 uses every core.
    scheduler
        The address of a Dask scheduler to run on.
    trees
        Trees in every forest; by default the paper's 10,000, 20 or 10, and our forest's own.
    as_run
        Follow the authors' scripts and old lavaan's scores where they depart from the paper.
    method
        Posterior means, as in the paper, or posterior modes.
    items
        The test's length; 15 in the paper.
    categories
        Answers per item; 2 in the paper.
    missing
        The share of answers missing at random; none in the paper.
    biased_items
        How many items differ between the groups; none in the paper.
    unscaled_traits
        Standardise the scores by the first group, but not the true traits.
    """
    from joblib import parallel_config

    from lvmodels.parallel import backend
    from simulations.studies import eap, forests
    from simulations.studies.rerunning import rerun_eap, rerun_forests

    test = _given(items=items, categories=categories, missing=missing, biased_items=biased_items)
    eap_options = _given(method=method, unscaled_traits=unscaled_traits or None) | test
    forest_options = _given(trees=trees, as_run=as_run or None)
    if foreign := list(forest_options if study == "eap" else eap_options):
        raise ModelError(f"--{foreign[0].replace('_', '-')} is not an option of {study}.")
    if n_jobs == 0:
        raise ModelError("--n-jobs must be a number of workers, or -1 for every core.")
    if scheduler and n_jobs != -1:
        raise ModelError("--scheduler uses the whole cluster; leave --n-jobs out.")

    with backend(scheduler), parallel_config(n_jobs=n_jobs):
        if study == "eap":
            design = eap.study(eap.Questionnaire(**test), method or "eap", unscaled_traits)
            rerun_eap(design, replications, seed, out)
        else:
            simulation = int(study.removeprefix("forest"))
            design = forests.study(simulation, trees, as_run)
            rerun_forests(design, simulation, replications, seed, out)
    if eap_options or trees:
        print("The published values are for the paper's settings, which this run changed.")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
