"""A fit as a report and in a notebook."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.errors import FitError, LVError
from lvmodels.inference.estimates import Estimates
from lvmodels.inference.modifications import modification_indices
from lvmodels.inference.omega import sum_reliability
from lvmodels.reporting import summary
from lvmodels.reporting.pages import render, write_page
from lvmodels.scoring.priors import Prior

_PACKAGE = "lvmodels.reporting"
_MOST_ITEM_PLOTS = 24
_MOST_RESIDUALS = 8
_MOST_PAIR_WORK = 1e10  # people x parameters x items squared; a few seconds
_MOST_WORK_ON_INDICES = 3e9  # people x items^2 x parameters: a few seconds


def write_fit_report(
    fit: Estimates, path: str | Path, method: str = "eap", prior: Prior = "pooled"
) -> None:
    """See `Fit.report`. It describes the scores that `method` and `prior` give."""
    write_page(
        path,
        _PACKAGE,
        "fit.html",
        **_tables(fit, method, prior),
        **_differences(fit),
        **_misfits(fit),
        residuals=_largest_residuals(fit),
        omegas=_omegas(fit),
        effects=summary.parameter_table(fit, effects=True),
        modifications=_modifications(fit),
        plots=_plots(fit, method, prior),
    )


def fit_display(fit: Estimates) -> str:
    """The summary as HTML for a notebook."""
    return render(_PACKAGE, "fit_display.html", **_tables(fit, "eap", "pooled"))


def measurement(fit: Estimates) -> dict[str, Any]:
    """What every report says of the model and its items."""
    items = summary.item_table(fit.calibration).reset_index()
    return {
        "model": fit.model,
        "item_table": items.loc[:, (items != "").any()],
        "directions": summary.directions(fit.calibration),
    }


def _tables(fit: Estimates, method: str, prior: Prior) -> dict[str, Any]:
    grouped = fit.problem.codebook.n_groups > 1 and fit.model.structure.has_scale
    return measurement(fit) | {
        "fit": fit,
        "headline": summary.headline(fit),
        "facts": summary.facts(fit, method, prior),
        "parameters": summary.parameter_table(fit),
        "groups": summary.group_table(fit, method, prior).reset_index() if grouped else None,
        "group_note": summary.group_note(fit, method, prior),
    }


def _differences(fit: Estimates) -> dict[str, Any]:
    """The DIF tests, or why there are none."""
    from lvmodels.inference.dif import dif

    if fit.problem.codebook.n_groups == 1:
        return {}
    if not fit.problem.has_data:
        return {"dif": None, "no_dif": "The tests need the rows, which were not saved."}
    try:
        return {"dif": dif(fit).reset_index()}
    except LVError as error:
        return {"dif": None, "no_dif": str(error)}


def _misfits(fit: Estimates) -> dict[str, pd.DataFrame]:
    """The worst of the ordinal items and pairs that misfit, where they can be tested cheaply."""
    from lvmodels.inference.item_fit import item_fit
    from lvmodels.inference.local_dependence import local_dependence

    if not (fit.problem.has_data and fit.converged and fit.admissible):
        return {}
    work = len(fit.problem.sample) * len(fit.theta) * len(fit.model.items) ** 2
    try:
        tables = {"misfit_items": item_fit(fit, complete_only=False)}
        if work <= _MOST_PAIR_WORK and not fit.estimator.startswith("wls"):
            # Only z is tested. Q3 lies below 0 in short scales, even for pairs that go together.
            tables["misfit_pairs"] = local_dependence(fit).query("z > 0").drop(columns=["x2", "q3"])
    except LVError:
        return {}
    flagged = {name: table.query("pvalue_adjusted < 0.05") for name, table in tables.items()}
    return {
        name: table.nsmallest(_MOST_RESIDUALS, "pvalue").drop(columns="pvalue").reset_index()
        for name, table in flagged.items()
        if len(table)
    }


def _largest_residuals(fit: Estimates) -> pd.DataFrame:
    n_groups, n_items = fit.problem.codebook.n_groups, fit.residuals.shape[1]
    above_diagonal = ~np.tri(n_items, dtype=bool)
    pairs = fit.residuals.where(np.tile(above_diagonal, (n_groups, 1))).stack().dropna()
    pairs = pairs.sort_values(key=abs, ascending=False).head(_MOST_RESIDUALS)
    names = ["group", "item", "and" if fit.model.structure.covariates else "and item"][
        -pairs.index.nlevels :
    ]
    return pairs.rename_axis(names).reset_index(name="residual")


def _omegas(fit: Estimates) -> pd.DataFrame | None:
    """Without the forms that repeat another, or that need rows which are not at hand."""
    if not (fit.model.structure.has_scale and fit.admissible):
        return None
    table = sum_reliability(fit).dropna(axis=1, how="all")
    if "omega" in table and np.allclose(table["omega"], table["omega_total"], equal_nan=True):
        table = table.drop(columns=table.filter(like="total").columns)
    return table.reset_index()


def _modifications(fit: Estimates) -> pd.DataFrame | None:
    """The largest indices that are significant after Bonferroni's correction."""
    if not (fit.problem.has_data and fit.converged and fit.admissible):
        return None
    work = len(fit.problem.sample) * len(fit.model.items) ** 2 * len(fit.theta)
    if work > _MOST_WORK_ON_INDICES * fit.problem.codebook.n_groups or fit.problem.is_outnumbered:
        return None
    table = modification_indices(fit)
    table = table[table["pvalue"] < 0.05 / max(len(table), 1)].head(_MOST_RESIDUALS)
    if table.empty:
        return None
    names = table["lhs"] + " " + table["op"] + " " + table["rhs"]
    columns = ["group"] * (fit.model.group is not None) + ["mi", "epc"]
    shown = table[columns].rename(columns={"mi": "index", "epc": "expected change"})
    return pd.concat([names.str.strip().rename("parameter"), shown], axis=1)


def _plots(fit: Estimates, method: str, prior: Prior) -> dict[str, Any]:
    """As many as the estimates and the rows at hand allow."""
    from lvmodels.reporting.curves import plot_information, plot_items
    from lvmodels.reporting.plots import score_histograms

    plots, problem = dict[str, Any](), fit.problem
    if not fit.model.structure.has_scale:
        return plots
    try:
        if problem.has_data and not problem.unlinked:
            by = None if fit.model.group is None else problem.data[fit.model.group]
            scores = fit.scores(None, method, prior)[list(fit.model.factors)]
            plots["scores"] = score_histograms(scores, by)
        plots["information"] = plot_information(fit.calibration)
        if ordinal := list(fit.calibration.codebook.categories)[:_MOST_ITEM_PLOTS]:
            plots["items"] = plot_items(fit.calibration, ordinal)
    except FitError:
        pass  # the report's status says that the estimates are inadmissible
    return plots
