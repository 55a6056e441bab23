"""`lvmodels forest`, `demo` and `score`. Heavy imports wait until one runs."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import lvmodels as lv
from lvmodels.cli import (
    SEVERAL,
    FileOptions,
    IncludeData,
    ModelOptions,
    Out,
    Outputs,
    Rescoring,
    ScoreOptions,
    Survey,
    both_scores,
    compile_notice,
    listed,
)
from lvmodels.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd

    from forest.estimators import LVForest
    from forest.grown import GrownForest
    from lvmodels.partition import Prior

_SCORING, _READING = ScoreOptions(), FileOptions()
_SAVED = (
    "A saved fit, moderated model, posterior or forest. If a command wrote it, that command's "
    "--missing, --order, --type, --method and --prior apply again."
)
_FILES = ["scores.csv", "subgroups.csv", "leaves.csv", "report.html", "forest.lvm"]
_DEMO = """\
Agreeableness in the bundled bfi survey: five ordinal items, by age, gender and education.
"""


@Parameter(name="*", group="The forest", negative="", show_default=False)
@dataclass(frozen=True, kw_only=True)
class ForestOptions:
    """What to grow.

    Parameters
    ----------
    covariates
        The columns that may define subgroups, such as age,gender,education.
    trees
        How many trees; 500 by default.
    seed
        Makes the forest repeatable. By default one is drawn, and printed.
    min_leaf
        The fewest people in a subgroup; by default it grows with the model.
    rmsea
        The largest RMSEA of a relevant subgroup; 0.05 by default.
    parameters
        What to split on: all (the default), items, or names of items and parameters.
    anchors
        Items that you trust to work alike in all subgroups. By default they are found.
    published
        Use the algorithm and settings of the LV Forest paper.
    jobs
        Worker processes; 1 by default, and -1 for every core.
    scheduler
        The address of a Dask scheduler to run on.
    """

    covariates: Annotated[list[str], SEVERAL]
    trees: int | None = None
    seed: int | None = None
    min_leaf: int | None = None
    rmsea: float | None = None
    parameters: Annotated[list[str] | None, SEVERAL] = None
    anchors: Annotated[list[str] | None, SEVERAL] = None
    published: bool = False
    jobs: Annotated[int | None, Parameter(alias="--n-jobs")] = None
    scheduler: str | None = None

    def build(self, model: lv.Model, method: str | None) -> LVForest:
        """The settings. What was not given is left to the forest's own defaults."""
        from forest.estimators import LVForest

        if self.scheduler and self.jobs is not None:
            raise ModelError("--scheduler uses the whole cluster; leave --jobs out.")
        tested = listed(self.parameters or ())
        options: dict[str, Any] = {
            "n_trees": self.trees,
            "seed": self.seed,
            "min_leaf": self.min_leaf,
            "rmsea": self.rmsea,
            "parameters": tested[0] if len(tested) == 1 else tested or None,
            "anchors": self.anchors and listed(self.anchors),
            "n_jobs": -1 if self.scheduler else self.jobs,
            "method": method,
        }
        given = {name: value for name, value in options.items() if value is not None}
        make = LVForest.published if self.published else LVForest
        return make(model, listed(self.covariates), **given)


def demo(*, out: Out = Path("lvmodels-demo")) -> None:
    """Grow a forest on the bundled bfi survey."""
    outputs, data = Outputs(out, _FILES), lv.datasets.bfi()
    data.index += 1
    print(_DEMO, flush=True)
    modelling = ModelOptions(model="agree =~ A2 + A3 + A4 + A5 + A1", ordered=[])
    growing = ForestOptions(covariates=["age,gender,education"], seed=1, jobs=1)
    _grow(data, outputs, modelling, growing, _SCORING, _READING, include_data=False)


def forest(
    file: Survey,
    /,
    *,
    out: Out,
    include_data: IncludeData = False,
    modelling: ModelOptions,
    growing: ForestOptions,
    scoring: ScoreOptions = _SCORING,
    reading: FileOptions = _READING,
) -> None:
    """Find subgroups in a survey and score people in them."""
    outputs = Outputs(out, _FILES, [file, *modelling.files])
    _grow(reading.read(file), outputs, modelling, growing, scoring, reading, include_data)


@compile_notice(ahead=True)
def _grow(
    data: pd.DataFrame,
    outputs: Outputs,
    modelling: ModelOptions,
    growing: ForestOptions,
    scoring: ScoreOptions,
    reading: FileOptions,
    include_data: bool,
) -> None:
    from forest.reporting.report import prior_note, write_report
    from lvmodels.parallel import backend

    settings, how = growing.build(modelling.build(), scoring.method), scoring.of_forest
    with outputs.keeping_a_failed_fit(), backend(growing.scheduler):
        grown = settings.fit(data, **modelling.estimation)
    summary = [grown.summary(), prior_note(how["prior"]) or _which_scores(grown), str(outputs)]
    with outputs.drafts() as drafts:
        drafts.scores(_under_both_priors(grown, data, **how), data, reading.id)
        drafts.table("subgroups.csv", grown.subgroups.reset_index())
        drafts.table("leaves.csv", grown.leaves.reset_index())
        write_report(grown.findings, drafts["report.html"], how["prior"])
        grown.save(drafts["forest.lvm"], include_data)
        drafts.remember("forest.lvm", reading, scoring)
    print("\n\n".join(filter(None, summary)))
    outputs.require_convergence(grown.root)


@compile_notice()
def score(
    saved: Annotated[Path, Parameter(help=_SAVED)],
    file: Survey,
    /,
    *,
    out: Out,
    scoring: ScoreOptions = _SCORING,
    reading: FileOptions = _READING,
) -> None:
    """Score a new file with a saved fit, moderated model, posterior or forest."""
    job = Rescoring(saved, file, out, scoring, reading)
    if job.kind != "forest":
        job.by_model()
        return
    from forest.estimators import LVForest
    from forest.reporting.summary import headline

    grown = LVForest.load(saved)
    how = job.scoring.of_forest | {"method": job.scoring.method or grown.settings.method}
    scores = _under_both_priors(grown, job.data, **how)
    covered = f", {(scores['basis'] == 'relevant').sum():,} of them in a relevant subgroup"
    job.finish(grown.root, f"Forest of {headline(grown.ensemble)}", scores, how, covered)


def _under_both_priors(
    grown: GrownForest, data: pd.DataFrame, method: str | None, prior: Prior
) -> pd.DataFrame:
    if (method or grown.settings.method) in ("ml", "wle"):  # they have no prior
        return grown.scores(data, method, prior)
    return both_scores(partial(grown.scores, data, method), grown.settings.model.factors, prior)


def _which_scores(grown: GrownForest) -> str:
    factor = grown.settings.model.factors[0]
    advice = f"In scores.csv, compare groups by {factor}, and judge individuals by {factor}_pooled."
    return advice if grown.settings.method in ("eap", "map") else ""
