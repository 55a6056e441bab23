"""What a model says, and how it is laid out for one data set."""

import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import pandas as pd

from lvmodels.data.codebook import Codebook
from lvmodels.data.columns import column
from lvmodels.data.formats import refuse_mixed_formats
from lvmodels.data.predictors import Predictors
from lvmodels.data.refusals import refuse_degenerate_groups, refuse_too_many_categories
from lvmodels.data.responses import Responses
from lvmodels.errors import DataError, FitNote, ModelError, require_choice, suggestion
from lvmodels.estimation.penalty import ModePriors, Penalty
from lvmodels.estimation.solve import LIKELIHOODS
from lvmodels.families import FAMILIES, GRADED
from lvmodels.problem import Problem
from lvmodels.spec.invariance import INVARIANT_ITEMS, Invariance
from lvmodels.spec.layout import Layout
from lvmodels.spec.linking import shared_locations, unlinked_groups
from lvmodels.spec.paths import layout_of
from lvmodels.spec.structure import Structure
from lvmodels.spec.syntax import parse
from lvmodels.spec.table import build_table


@dataclass(frozen=True)
class Specification:
    """A model's syntax and options, checked. `Model` documents them, and adds the verbs."""

    syntax: str
    _: KW_ONLY
    ordered: bool | Sequence[str] = False
    link: str = "probit"
    family: str | Mapping[str, str] | None = field(default=None, hash=False)
    std_lv: bool = False
    group: str | None = None
    reference: Any = None
    group_equal: Sequence[str] | None = None
    group_partial: Sequence[str] = ()
    binary: bool = field(default=False, repr=False, compare=False)
    structure: Structure = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.syntax, str):
            raise ModelError(f"The model syntax must be text, not {type(self.syntax).__name__}.")
        for option in ("ordered", "group_equal", "group_partial"):
            value = getattr(self, option)
            if value is not None and not isinstance(value, bool):
                names = (value,) if isinstance(value, str) else tuple(value)
                object.__setattr__(self, option, tuple(map(_composed, names)))
        object.__setattr__(self, "structure", Structure.of(parse(self.syntax)))
        self._check_options()

    def _check_options(self) -> None:
        require_choice("link", self.link, ("probit", "logit"))
        for name in () if isinstance(self.ordered, bool | None) else self.ordered:
            if name in self.covariates:
                raise ModelError(
                    f"ordered names the covariate {name!r}. Leave it out: a covariate's column "
                    "says whether it is a number or has levels."
                )
            if name not in self.items:
                raise ModelError(
                    f"ordered names {name!r}, which is not an item.{suggestion(name, self.items)}"
                )
        _check_families(self)
        if self.link == "logit" and not self.ordinal_items:
            raise ModelError("link='logit' needs ordinal items; declare them with ordered=.")
        by_group = self.reference is not None or self.group_equal is not None or self.group_partial
        if by_group and self.group is None:
            raise ModelError("reference, group_equal and group_partial need group=.")
        if self.group in (*self.items, *self.factors, *self.covariates):
            raise ModelError(f"{self.group!r} cannot be both the group and part of the model.")
        self._invariance()  # refuses a wrong group_equal or group_partial

    @property
    def items(self) -> tuple[str, ...]:
        """The observed variables that the model explains, as written; any outcomes come last."""
        return self.structure.items

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns that only predict, on which the model is conditional."""
        return self.structure.covariates

    def refuse_regressions(self, what: str, advice: str = "") -> None:
        """Raise a `ModelError` if the model has regressions, which `what` cannot allow for."""
        if self.structure.has_regressions:
            raise ModelError(
                f"Regressions (~), and covariances with observed variables, are not supported in "
                f"{what}. {advice}".strip()
            )

    @property
    def factors(self) -> tuple[str, ...]:
        """The latent variables, first-order ones first."""
        return self.structure.factors

    @property
    def ordinal_items(self) -> tuple[str, ...]:
        """The items whose answers are categories."""
        return tuple(item for item, name in self.families.items() if FAMILIES[name].is_ordinal)

    @property
    def families(self) -> dict[str, str]:
        """The name of each item's family."""
        ordered = self.items if self.ordered is True else self.ordered or ()
        names = {item: "graded" if item in ordered else "normal" for item in self.items}
        named = (
            dict.fromkeys(self.items, self.family) if isinstance(self.family, str) else self.family
        )
        names |= {_composed(item): name for item, name in (named or {}).items()}
        return {item: GRADED[self.link] if n == "graded" else n for item, n in names.items()}

    @property
    def equal_across_groups(self) -> Sequence[str]:
        """`group_equal`, or its default."""
        return INVARIANT_ITEMS if self.group_equal is None else self.group_equal

    def replace(self, **changes: Any) -> Self:
        """A copy with some options changed."""
        return replace(self, **changes)

    def prepare(
        self,
        data: pd.DataFrame,
        estimator: str = "ml",
        weights: str | None = None,
        cluster: str | None = None,
        priors: ModePriors | None = None,
    ) -> Problem:
        """Check and encode the data and lay out the parameters, without estimating them."""
        if priors and estimator not in LIKELIHOODS:
            raise ModelError(f"priors need a likelihood, which {estimator.upper()} has not.")
        codebook, values = Codebook.learn(
            data, self.items, self.ordinal_items, self.link, self.group, self.reference,
            self.structure.outcomes,
        )  # fmt: skip
        codebook = replace(codebook, families=self.families)
        refuse_too_many_categories(codebook, self.binary)
        responses = codebook.encode(data, weights, cluster, values)
        refuse_degenerate_groups(codebook, responses)
        if self.covariates:
            codebook, responses = _with_covariates(codebook, responses, data, self.covariates)
        layout, unlinked = self.layout(codebook), []
        if codebook.n_groups > 1:
            unlinked = self._unlinked(layout, codebook)
            refuse_mixed_formats(codebook, responses, shared_locations(layout))
        kept = data.copy(deep=False)  # pandas copies on write, so later edits do not reach it
        penalty = Penalty.of(priors, layout, self.structure) if priors else None
        return Problem(
            codebook, layout, estimator, unlinked, weights, cluster, penalty, kept, responses
        )

    def layout(self, codebook: Codebook) -> Layout:
        """The parameter table and matrices, given the items' categories and the groups."""
        table = build_table(self.structure, codebook, self._invariance(), self.std_lv)
        return layout_of(table, codebook.items, self.structure)

    def choose_estimator(self, estimator: str | None) -> str:
        """The default estimator, or the one asked for if it suits the model."""
        name = "ml" if estimator is None else str(estimator).lower()
        require_choice("estimator", name, (*LIKELIHOODS, "wls", "wlsmv"))
        if name == "mlr" and self.ordinal_items:
            raise ModelError(
                f"MLR is for numeric items, but {self.ordinal_items[0]!r} is ordinal. Use "
                "estimator='ml' or 'wlsmv', or treat the answers as numbers."
            )
        if name in LIKELIHOODS:
            return name
        self.refuse_regressions(name.upper(), "Use estimator='ml'.")
        for item, family in self.families.items():
            if not FAMILIES[family].has_normal_residual:
                raise ModelError(
                    f"{name.upper()} needs graded items with link='probit', but {item!r} is "
                    f"{FAMILIES[family].title}."
                )
        return name

    def _unlinked(self, layout: Layout, codebook: Codebook) -> list[Any]:
        """The groups that the model leaves off the reference's scale; the data must leave none."""
        unlinked = [codebook.group_labels[g] for g in unlinked_groups(layout, codebook)]
        if unlinked and any(codebook.unasked) and self._would_link_if_all_were_asked(codebook):
            raise DataError(
                f"No chain of shared, invariant items links {unlinked} to the reference group "
                f"{codebook.group_labels[0]!r}, so they cannot be put on one scale."
            )
        return unlinked

    def _would_link_if_all_were_asked(self, codebook: Codebook) -> bool:
        all_asked = replace(codebook, unasked=[[]] * codebook.n_groups)
        return not unlinked_groups(self.layout(all_asked), all_asked)

    def _invariance(self) -> Invariance:
        # An outcome's intercept, held equal, would pass its groups' differences to the factors.
        free = self.structure.outcomes if self.group_equal is None else ()
        partial = (*self.group_partial, *free)
        return Invariance.of(self.structure, self.equal_across_groups, partial)


def _composed(name: object) -> str:
    """A name in the Unicode form that the syntax gives its own."""
    return unicodedata.normalize("NFC", str(name))


def _check_families(model: Specification) -> None:
    if not isinstance(model.family, str | Mapping | None):
        raise ModelError("family must be one name, or a dict of names by item.")
    for item, family in model.families.items():
        if item not in model.items:
            raise ModelError(
                f"family names {item!r}, which is not an item.{suggestion(item, model.items)}"
            )
        require_choice("family", family, ["graded", *FAMILIES])
    advice = "Give the pair a factor of its own instead."
    if model.structure.has_regressions:
        advice = "Final outcomes covary by default; fix that at 0, as in 'a ~~ 0*b'."
    for item in model.structure.covarying_items:
        if not (family_of_item := FAMILIES[model.families[item]]).has_normal_residual:
            raise ModelError(
                f"Residual covariances need numeric items, or graded ones with link='probit', but "
                f"{item!r} is {family_of_item.title}. {advice}"
            )
    for _, _, item in model.structure.regressions:
        if item in model.items and not FAMILIES[model.families[item]].has_normal_residual:
            raise ModelError(
                f"A predictor that the model explains must be numeric, or graded with "
                f"link='probit', but {item!r} is {FAMILIES[model.families[item]].title}."
            )


def _with_covariates(
    codebook: Codebook, responses: Responses, data: pd.DataFrame, names: Sequence[str]
) -> tuple[Codebook, Responses]:
    predictors = Predictors.learn(data, names, responses, codebook.group_labels)
    complete = replace(responses, covariates=predictors.values(data))
    if left_out := int((responses.usable & ~complete.usable).sum()):
        gaps = [name for name in names if column(data, name, "a covariate").isna().any()]
        warnings.warn(
            f"{left_out:,} row(s) were left out for a missing covariate ({', '.join(gaps)}). To "
            f"keep them, make a numeric covariate part of the model, as in '{gaps[0]} ~~ "
            f"{gaps[0]}', or give a nominal one a level for missing.",
            FitNote,
            stacklevel=4,
        )
    return replace(codebook, predictors=predictors), complete
