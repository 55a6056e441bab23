"""`lvmodels forest` and `lvmodels demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import lvmodels as lv
from lvmodels.cli.options import DEFAULT_SCORING, SEVERAL, ModelOptions, ScoreOptions
from lvmodels.cli.outputs import IncludeData, Out, Outputs, Survey, remember
from lvmodels.cli.reading import DEFAULT_READING, FileOptions
from lvmodels.cli.words import listed
from lvmodels.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd

    from forest.estimators import LVForest

_FILES = ["scores.csv", "subgroups.csv", "leaves.csv", "report.html", "forest.lvm"]
_DEMO = """\
Agreeableness in the bundled bfi survey: five ordinal items, by age, gender and education.
The RMSEA cutoff is .08 here; at the default of .05 no subgroup of bfi holds up against chance.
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
    growing = ForestOptions(covariates=["age,gender,education"], seed=1, rmsea=0.08, jobs=1)
    _grow(data, outputs, modelling, growing, DEFAULT_SCORING, DEFAULT_READING, include_data=False)


def forest(
    file: Survey,
    /,
    *,
    out: Out,
    include_data: IncludeData = False,
    modelling: ModelOptions,
    growing: ForestOptions,
    scoring: ScoreOptions = DEFAULT_SCORING,
    reading: FileOptions = DEFAULT_READING,
) -> None:
    """Find subgroups in a survey and score people in them."""
    outputs = Outputs(out, _FILES, [file, *modelling.files])
    _grow(reading.read(file), outputs, modelling, growing, scoring, reading, include_data)


def _grow(
    data: pd.DataFrame,
    outputs: Outputs,
    modelling: ModelOptions,
    growing: ForestOptions,
    scoring: ScoreOptions,
    reading: FileOptions,
    include_data: bool,
) -> None:
    from forest.report import prior_note, write_report
    from lvmodels.cli.compiling import compile_notice
    from lvmodels.cli.spreadsheets import write_scores, write_table
    from lvmodels.parallel import backend

    settings, how = growing.build(modelling.build(), scoring.method), scoring.of_forest
    with compile_notice():
        with backend(growing.scheduler):
            grown = settings.fit(data, **modelling.estimation)
        summary = [grown.summary(), prior_note(how["prior"]), str(outputs)]
        with outputs.drafts() as draft:
            write_scores(grown.scores(**how), data, reading.id, draft["scores.csv"])
            write_table(grown.subgroups.reset_index(), draft["subgroups.csv"])
            write_table(grown.leaves.reset_index(), draft["leaves.csv"])
            write_report(grown, draft["report.html"], how["prior"])
            grown.save(draft["forest.lvm"], include_data)
            remember(draft["forest.lvm"], reading, scoring)
    print("\n\n".join(filter(None, summary)))
