"""Normal priors on free parameters, which turn a maximum likelihood fit into a posterior mode."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.errors import ModelError, suggestion
from lvmodels.estimation.base import Point
from lvmodels.estimation.blocks import Blocks
from lvmodels.spec.invariance import CLASSES, parameter_class
from lvmodels.spec.ladder import Ladder
from lvmodels.spec.layout import Layout
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.structure import Structure

#: (mean, sd) by kind of parameter, such as "loadings", or by name, such as "f=~x2".
type ModePriors = Mapping[str, tuple[float, float]]

_SAMPLED_KINDS = ("item_locations", "factor_means")
_SAMPLED_ONLY = {
    "threshold_gaps": "thresholds",
    "factor_sd": "lv.variances",
    "residual_sd": "residuals",
    "correlations_z": "lv.covariances",
}


class Penalty(NamedTuple):
    """Each free parameter's prior mean and precision; 0 precision is no prior."""

    mean: Floats
    precision: Floats

    @classmethod
    def of(cls, priors: ModePriors, layout: Layout, structure: Structure) -> Penalty:
        """Read the user's priors. One for a named parameter overrides that for its kind."""
        penalty = cls(np.zeros(layout.n_free), np.zeros(layout.n_free))
        for name, chosen in named_parameters(priors, layout, structure).items():
            mean, sd = priors[name] if np.shape(priors[name]) == (2,) else (np.nan, np.nan)
            if not (np.isfinite(mean) and sd > 0):
                raise ModelError(f"priors: {name!r} needs (mean, sd) with a positive sd.")
            penalty.mean[chosen], penalty.precision[chosen] = mean, sd**-2.0
        return penalty


def named_parameters(
    names: Iterable[str], layout: Layout, structure: Structure, others: Iterable[str] = ()
) -> dict[str, list[int]]:
    """The free parameters that each name of a prior stands for, from general to particular.

    `others` are further names to suggest for a wrong one.
    """
    free = [row for row in layout.table if row.value is None]
    kinds = {*CLASSES, *(row.rhs for row in free if row.is_extra)}
    places = {}
    for name in sorted(names, key=lambda name: (name not in kinds, name not in _SAMPLED_KINDS)):
        wanted = "".join(str(name).split()).replace("factor_means", "means")
        chosen = [
            row.free for row in free if wanted in (row.name, row.label, _kind(row, structure))
        ]
        if name == "item_locations":
            chosen = Ladder.of(layout).locations
        if not chosen and name in _SAMPLED_ONLY and not others:
            raise ModelError(
                f"priors: {name!r} is a transformation that only the sampler makes. "
                f"{_SAMPLED_ONLY[name]!r} names the parameters themselves, in fit and in sample."
            )
        if not chosen:
            known = [*kinds, *_SAMPLED_KINDS, *others, *(row.name for row in free)]
            raise ModelError(f"priors: no free parameter is {name!r}.{suggestion(name, known)}")
        if -1 in chosen:
            raise ModelError(
                f"priors: {name!r} cannot have a prior, as a linear constraint (==) sets it."
            )
        places[name] = list(dict.fromkeys(chosen))
    return places


def with_family_priors(layout: Layout, penalty: Penalty | None) -> Penalty | None:
    """Add the default prior of each extra parameter, such as guessing, that has none yet."""
    if not layout.items.n_extras:
        return penalty
    mean, precision = np.zeros((2, layout.n_free)) if penalty is None else np.array(penalty)
    for row in layout.table:
        if row.is_extra and row.free >= 0 and not precision[row.free]:
            mean[row.free], sd = layout.items.families[layout.position[row.lhs]].extras[row.rhs]
            precision[row.free] = sd**-2.0
    return Penalty(mean, precision) if precision.any() else None


def is_on_extras_only(layout: Layout, penalty: Penalty | None) -> bool:
    """Whether no parameter has a prior but those that always do, such as guessing."""
    others = [row.free for row in layout.table if row.free >= 0 and not row.is_extra]
    return penalty is None or not penalty.precision[others].any()


def _kind(row: Parameter, structure: Structure) -> str:
    return row.rhs if row.is_extra else parameter_class(row.key, structure)


class PenalisedPoint(Point):
    """A likelihood's point, with the log prior added."""

    def __init__(self, likelihood: Point, penalty: Penalty) -> None:
        self.likelihood, self.layout, self.theta = likelihood, likelihood.layout, likelihood.theta
        self.prior_information = np.diag(penalty.precision)
        pull = penalty.precision * (penalty.mean - self.theta)
        self.value = likelihood.value - 0.5 * float(pull @ (penalty.mean - self.theta))
        self.gradient = likelihood.gradient + pull

    def search_information(self) -> Floats:
        return self.likelihood.search_information() + self.prior_information

    def renewed_information(self) -> Floats:
        return self.likelihood.renewed_information() + self.prior_information

    @property
    def patience(self) -> int:
        return self.likelihood.patience

    def expected_blocks(self) -> Blocks:
        return Blocks.whole(self.likelihood.expected_information() + self.prior_information)

    def information(self) -> Floats:
        return self.likelihood.information() + self.prior_information

    def contribution_blocks(self) -> Blocks:
        return self.likelihood.contribution_blocks()
