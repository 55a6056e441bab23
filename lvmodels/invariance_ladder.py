"""The ladder of measurement invariance: a model fitted under ever more constraints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lvmodels.errors import ModelError, require_choice
from lvmodels.fit import Fit
from lvmodels.inference.compare import compare
from lvmodels.model import Model
from lvmodels.scoring.change import change_scores
from lvmodels.scoring.predictors import names_of
from lvmodels.spec.rungs import RUNGS, across_groups, across_waves


@dataclass(frozen=True, repr=False, eq=False)
class Ladder:
    """The `table` that compares each rung with the one before, and each rung's fit by name.

    Over time, `baselines` gives the first wave's factor for each later one.
    """

    table: pd.DataFrame
    fits: dict[str, Fit]
    baselines: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)

    def mean_change(self, rung: str = "scalar") -> pd.DataFrame:
        """A row per later wave: the trait's mean less the first wave's, with its test."""
        table = self._on_one_scale(rung).parameters
        means = table[table["op"] == "~1"].set_index("lhs").rename_axis("wave")
        return means.loc[list(self.baselines), ["est", "se", "z", "pvalue", "lower", "upper"]]

    def change(self, data: pd.DataFrame | None = None, rung: str = "scalar") -> pd.DataFrame:
        """Each person's change since the first wave (EAP), and its standard error, by later wave.

        Someone who missed a wave gets the change that their other answers predict.
        """
        fit = self._on_one_scale(rung)
        rows = fit.problem.data if data is None else data
        return change_scores(fit.calibration, self.baselines, rows)

    def _on_one_scale(self, rung: str) -> Fit:
        if not self.baselines:
            raise ModelError("Change needs a ladder over time, from invariance(..., waves=).")
        require_choice("rung", rung, [name for name in ("scalar", "strict") if name in self.fits])
        table = self.fits[rung].problem.layout.table
        fixed = {row.lhs for row in table if row.op == "~1" and row.value is not None}
        for later, first in self.baselines.items():
            if later in fixed or first not in fixed:
                raise ModelError(
                    f"Change needs the mean of {first!r} fixed and that of {later!r} free, which "
                    "takes an item that is invariant in both."
                )
        return self.fits[rung]


def invariance(
    model: Model,
    data: pd.DataFrame,
    *,
    waves: Sequence[str] | Sequence[Sequence[str]] = (),
    partial: Sequence[str] = (),
    **options: Any,
) -> Ladder:
    """Fit and compare the configural, thresholds, metric, scalar and strict models.

    A rung that restricts nothing, as `thresholds` for numeric items, is left out.

    Parameters
    ----------
    model
        One with ``group=``, or one with a factor for each wave.
    data
        One row per person, with each wave's items in columns of their own.
    waves
        The factors that are one trait over time, in order; or such a list for each trait. Their
        items correspond by place, and each item's residuals covary across waves.
    partial
        Items or parameters that no rung holds equal, besides the model's `group_partial`.
    **options
        Those of `Model.fit`.
    """
    traits = _traits(model, waves)
    models = _models(model, data, traits, names_of(partial))
    fits = {name: restricted.fit(data, **options) for name, restricted in models}
    if len(fits) < 2:
        raise ModelError("No rung restricts the configural model: is there more than one group?")
    table = compare(**fits)
    changes = table.filter(["cfi", "rmsea"]).diff().add_suffix("_diff")
    baselines = {later: first for first, *rest in traits for later in rest}
    return Ladder(table.join(changes), fits, baselines)


def _models(
    model: Model, data: pd.DataFrame, traits: list[list[str]], partial: Sequence[str]
) -> Iterator[tuple[str, Model]]:
    """Each rung that has fewer parameters than those before it."""
    structure, sizes = model.structure, list[int]()
    unrestricted = model if traits else model.replace(group_equal=())
    codebook = unrestricted.prepare(data).codebook
    partial = [*model.group_partial, *partial]
    for name in RUNGS:
        if traits:
            lines = [s for t in traits for s in across_waves(name, structure, codebook, t, partial)]
            options = {}
        else:
            lines, equal, waiting = across_groups(name, structure, codebook, partial)
            options = {"group_equal": equal, "group_partial": [*partial, *waiting]}
        rung = model.replace(syntax="\n".join([model.syntax, *lines]), **options)
        sizes.append(rung.layout(codebook).n_free)
        if all(sizes[-1] < size for size in sizes[:-1]):
            yield name, rung


def _traits(model: Model, waves: Sequence[str] | Sequence[Sequence[str]]) -> list[list[str]]:
    """Each trait's factors, checked; none if the ladder is across groups."""
    if not waves:
        if model.group is None or model.group_equal is not None:
            raise ModelError(
                "invariance needs waves= or a model with group=, and sets group_equal itself."
            )
        return []
    if model.group is not None:
        raise ModelError("invariance takes waves= or a model with group=, not both.")
    model.refuse_regressions("invariance over time")
    names = [wave for wave in waves if isinstance(wave, str)]
    traits = [names_of(trait) for trait in ([names] if len(names) == len(waves) else waves)]
    indicators = model.structure.indicators
    with_items = [f for f, listed in indicators.items() if {*listed} <= {*model.items}]
    for trait in traits:
        for factor in trait:
            require_choice("Each of waves", factor, with_items)
        items = [item for factor in trait for item in indicators[factor]]
        counts = {factor: len(indicators[factor]) for factor in trait}
        if len(counts) < 2 or len({*counts.values()}) > 1 or len({*items}) < len(items):
            raise ModelError(
                "waves needs two or more factors with equally many items, each in a column of its "
                f"own, but the numbers of items are {counts}."
            )
    return traits
