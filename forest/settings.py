"""The settings of the one engine behind every tree and forest."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import ClassVar

from lvmodels import Model, ModelError
from lvmodels.errors import require_choice, suggestion

_LEAST = {"n_trees": 1, "min_leaf": 10, "n_drawn": 1, "seed": 0}
_INSTEAD_OF_A_COUNT = {"min_leaf": (None,), "n_drawn": (None, "auto"), "seed": (None,)}
_RANGES = {
    "subsample": (0.05, 1),
    "alpha": (1e-300, 1),
    "trim": (0, 0.49),
    "rmsea": (0, 1),
    "confidence": (0, 1),
    "size_power": (0, 10),
}


@dataclass(frozen=True)
class Settings:
    """What to grow.

    Parameters
    ----------
    model
        The measurement model, refitted in every node.
    covariates
        The columns that subgroups may be defined by.
    n_trees, seed, n_jobs, progress
        One seed gives one forest, on any number of workers.
    min_leaf
        The fewest people in a leaf; by default 150, or four per free parameter if that is more.
    n_drawn
        How many covariates compete for each split; None for all. ``"auto"`` draws one at the
        root, and below it lets all compete ever more often.
    draw_from
        ``"unstable"`` draws among the covariates that show instability, so a tree goes on while
        any does. ``"all"`` draws blindly, and stops when those drawn show nothing.
    subsample
        The share of people that chooses each tree's splits. Leaves use all who meet their rule.
    alpha, bonferroni
        The level of the stability tests, and whether it is shared among the covariates.
    parameters
        What is tested and split on: ``"all"``, ``"items"`` (net of changes in the trait's mean and
        variance), or names of items and parameters.
    trim, small_sample
        As in `Fit.stability`.
    normal_theory
        Grow the trees on a fit that treats ordinal answers as numbers.
    estimator, priors
        As in `Model.fit`, for every node.
    check_leaves, rmsea
        Whether a relevant leaf must be stable and have an RMSEA of at most `rmsea`.
    confidence
        How probable it must be that a leaf's true RMSEA is that low, given how the forest's other
        leaves fit. 0 turns this check off.
    scale, anchors
        ``"aligned"`` links leaves through the items that agree, or through `anchors` if given,
        unless the model anchors itself by fixing a threshold or intercept. ``"marker"`` is the
        first paper's scale.
    size_power
        A leaf's weight in a person's score is its number of trees times its size to this power.
    scoring
        ``"moderated"`` scores from a moderated model with offsets in subgroups, and ``"leaves"``
        from the leaves' own fits. By default a forest's is moderated, unless it is not fitted by
        ML, the model anchors itself, or `parameters` is not ``"all"``.
    method
        The default scoring method.
    fallback
        Whether people outside every relevant subgroup are scored from their other leaves.
    explain_splits
        Whether to record which items or trait moments drive each split.
    """

    is_single_tree: ClassVar[bool] = False

    model: Model
    covariates: Sequence[str]
    _: KW_ONLY
    n_trees: int = 500
    seed: int | None = None
    n_jobs: int = 1
    progress: bool = True
    min_leaf: int | None = None
    n_drawn: int | str | None = "auto"
    draw_from: str = "unstable"
    subsample: float = 1.0
    alpha: float = 0.05
    bonferroni: bool = True
    parameters: str | Sequence[str] = "all"
    trim: float = 0.1
    small_sample: bool = True
    normal_theory: bool = False
    estimator: str | None = None
    priors: Mapping[str, tuple[float, float]] | None = None
    check_leaves: bool = True
    rmsea: float = 0.05
    confidence: float = 0.8
    scale: str = "aligned"
    anchors: Sequence[str] = ()
    size_power: float = 4.0
    scoring: str | None = None
    method: str = "eap"
    fallback: bool = True
    explain_splits: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise ModelError("model must be an lv.Model, such as lv.Model('f =~ a + b + c + d').")
        self.model.refuse_regressions("forests", "Name the covariates in covariates= instead.")
        for name in ("covariates", "anchors"):
            names = getattr(self, name)
            names = [names] if isinstance(names, str) else () if names is None else names
            object.__setattr__(self, name, tuple(dict.fromkeys(names)))
        self._check_numbers()
        require_choice("draw_from", self.draw_from, ("unstable", "all"))
        require_choice("scale", self.scale, ("aligned", "marker"))
        require_choice("scoring", self.scoring, (None, "moderated", "leaves"))
        require_choice("method", self.method, ("eap", "map", "ml", "wle"))
        items = self.model.items
        if not self.covariates:
            raise ModelError("Name at least one covariate.")
        for name in self.covariates:
            if name in items:
                raise ModelError(f"{name!r} is an item of the model, so it cannot be a covariate.")
        for name in self.anchors:
            if name not in items:
                raise ModelError(f"The anchor {name!r} is not an item.{suggestion(name, items)}")
        if {"basis", "n_subgroups"} & set(self.model.factors):
            raise ModelError(
                "The scores have columns 'basis' and 'n_subgroups'; rename the factor."
            )
        if self.scale == "marker" and (self.anchors or self.model.std_lv):
            raise ModelError("The marker's scale allows no anchors or std_lv; use scale='aligned'.")

    def _check_numbers(self) -> None:
        for name, least in _LEAST.items():
            value = getattr(self, name)
            is_count = isinstance(value, Integral) and int(value) >= least
            if not is_count and value not in _INSTEAD_OF_A_COUNT.get(name, ()):
                raise ModelError(
                    f"{name} must be a whole number of at least {least}, not {value!r}."
                )
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if not isinstance(value, Real) or not low <= float(value) <= high:
                raise ModelError(f"{name} must be between {low:.2f} and {high}, not {value!r}.")
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise ModelError(
                f"n_jobs must be a number of workers, or -1 for all, not {self.n_jobs!r}."
            )
