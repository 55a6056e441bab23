"""`lvmodels simulate` reruns a published study and sets its results beside the paper's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from cyclopts import Parameter
from joblib import parallel_config
from matplotlib.figure import Figure

from lvmodels.errors import FitError, ModelError
from lvmodels.parallel import backend
from simulations.runner.results import Results
from simulations.runner.study import Study
from simulations.studies import eap, eap_analysis, figures, forest_analysis, forests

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
    test = _given(items=items, categories=categories, missing=missing, biased_items=biased_items)
    eap_options = _given(method=method, unscaled_traits=unscaled_traits or None) | test
    forest_options = _given(trees=trees, as_run=as_run or None)
    for name in forest_options if study == "eap" else eap_options:
        raise ModelError(f"--{name.replace('_', '-')} is not an option of {study}.")
    if n_jobs == 0:
        raise ModelError("--n-jobs must be a number of workers, or -1 for every core.")
    if scheduler and n_jobs != -1:
        raise ModelError("--scheduler uses the whole cluster; leave --n-jobs out.")

    run: dict[str, Any] = {"seed": seed, "out": out} | _given(replications=replications)
    with backend(scheduler), parallel_config(n_jobs=n_jobs):
        if study == "eap":
            design = eap.study(eap.Questionnaire(**test), method or "eap", unscaled_traits)
            _eap_study(design, **run)
        else:
            _forest_study(int(study[-1]), trees, as_run, **run)
    if eap_options or trees:
        print("The published values are for the paper's settings, which this run changed.")


def _eap_study(study: Study, out: Path, seed: int, replications: int = eap.REPLICATIONS) -> None:
    results = study.run(replications, seed=seed, out=out)
    _write_outcomes(results, out)
    ours = results.bootstrap(eap_analysis.statistics)
    _write_summary(ours, eap_analysis.PUBLISHED, figures.eap_figures(results.table), out)


def _forest_study(
    simulation: int,
    trees: int | None,
    as_run: bool,
    out: Path,
    seed: int,
    replications: int | None = None,
) -> None:
    if replications is None:
        replications = forests.REPLICATIONS[simulation]
    n_jobs = 1 if replications == 1 else None  # a lone data set leaves the workers to its forests
    study = forests.study(simulation, trees, as_run)
    results = study.run(replications, seed=seed, out=out, n_jobs=n_jobs)
    _write_outcomes(results, out)
    each = forest_analysis.quantities(results.table, simulation)
    ours = pd.DataFrame({"value": each.mean(), "mcse": each.sem()})
    drawn = {"figure3" if simulation == 2 else "accuracy": figures.forest_figure(results.table)}
    _write_summary(ours, forest_analysis.PUBLISHED[simulation], drawn, out)


def _write_outcomes(results: Results, out: Path) -> None:
    results.table.to_csv(out / "results.csv", index=False)
    counts = results.counts()
    counts.to_csv(out / "counts.csv", index=False)
    totals = counts.drop(columns=["condition", *results.factors]).groupby("method", sort=False)
    print(totals.sum().round(1).rename(columns={"seconds": "CPU seconds"}).to_string(), end="\n\n")
    if (results.table["status"] == "failed").all():
        raise FitError(f"Every fit failed. The first: {results.table['message'].iloc[0]}")


def _write_summary(
    ours: pd.DataFrame, published: Mapping[str, float], drawn: Mapping[str, Figure], out: Path
) -> None:
    summary = ours.rename(columns={"value": "ours"}).rename_axis("quantity")
    summary.insert(0, "published", pd.Series(published, dtype=float))
    summary.to_csv(out / "summary.csv")
    for name, figure in drawn.items():
        figure.savefig(out / f"{name}.png", dpi=110)
    print(summary.to_string(na_rep="", float_format="{:.3f}".format, index_names=False))
    print(f"\nWrote summary.csv, results.csv, counts.csv and {len(drawn)} figure(s) to {out}.")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
