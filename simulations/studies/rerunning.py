"""Rerunning a published study, and writing its results beside the paper's."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lvmodels.errors import FitError
from simulations.runner.results import Results
from simulations.runner.study import Study
from simulations.studies import eap, eap_analysis, figures, forest_analysis, forests


def rerun_eap(study: Study, replications: int | None, seed: int, out: Path) -> None:
    """The second paper's study, or a variant of it."""
    if replications is None:
        replications = eap.REPLICATIONS
    results = study.run(replications, seed=seed, out=out)
    _write_outcomes(results, out)
    ours = results.bootstrap(eap_analysis.statistics)
    _write_summary(ours, eap_analysis.PUBLISHED, figures.eap_figures(results.table), out)


def rerun_forests(
    study: Study, simulation: int, replications: int | None, seed: int, out: Path
) -> None:
    """One of the first paper's simulations."""
    if replications is None:
        replications = forests.REPLICATIONS[simulation]
    n_jobs = 1 if replications == 1 else None  # a lone data set leaves the workers to its forests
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
