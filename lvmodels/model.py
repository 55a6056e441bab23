"""A measurement model, before it meets data."""

import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lvmodels.data.codebook import Codebook
from lvmodels.data.columns import column
from lvmodels.data.formats import refuse_mixed_formats
from lvmodels.data.predictors import Predictors
from lvmodels.data.responses import Responses
from lvmodels.errors import DataError, FitError, FitWarning, ModelError, require_choice, suggestion
from lvmodels.estimation.penalty import ModePriors, Penalty
from lvmodels.estimation.solve import unidentified
from lvmodels.families import FAMILIES, GRADED
from lvmodels.fit import Fit
from lvmodels.problem import Problem
from lvmodels.scoring.predictors import names_of
from lvmodels.scoring.simulate import Seed, Sizes, population, simulate
from lvmodels.spec.invariance import INVARIANT_ITEMS, Invariance
from lvmodels.spec.layout import Layout
from lvmodels.spec.linking import shared_locations, unlinked_groups
from lvmodels.spec.paths import layout_of
from lvmodels.spec.structure import Structure
from lvmodels.spec.syntax import parse
from lvmodels.spec.table import build_table

if TYPE_CHECKING:
    import pymc as pm

    from lvmodels.bayes.posterior import Posterior
    from lvmodels.moderated import Moderated


@dataclass(frozen=True)
class Model:
    """A factor or item response model in lavaan's syntax.

    Parameters
    ----------
    syntax
        Formulas such as ``"agree =~ A2 + A3 + A4"``, and regressions such as ``"agree ~ age"``.
    ordered
        True if every item and outcome is ordinal or binary, or the names of those that are.
    link
        ``"probit"`` or ``"logit"``, for the graded items.
    family
        The item type, for all items or as ``{item: type}``: ``"graded"`` (under `link`), ``"grm"``,
        ``"twopl"``, ``"gpcm"``, ``"threepl"`` or ``"normal"``. It outranks `ordered`.
    std_lv
        Fix each factor's variance at 1, instead of its first loading.
    group
        The column that holds each person's group or study.
    reference
        The group that sets the scale; by default the first category, else the first sorted label.
    group_equal
        The kinds of parameter held equal across groups, in lavaan's words. The default is
        loadings, intercepts and thresholds; ``[]`` is the configural model. The default
        leaves a regression's outcomes free.
    group_partial
        Exceptions to `group_equal`: parameters such as ``"A3 | t1"``, or whole items.
    binary
        Refuse data in which an ordered item has more than two categories, as `twopl` does.

    Examples
    --------
    >>> model = Model("agree =~ A2 + A3 + A4 + A5 + A1", ordered=True)
    >>> model.fit(datasets.bfi()).scores()
    """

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

    def replace(self, **changes: Any) -> Model:
        """A copy with some options changed."""
        return replace(self, **changes)

    def fit(
        self,
        data: pd.DataFrame,
        estimator: str | None = None,
        weights: str | None = None,
        cluster: str | None = None,
        priors: ModePriors | None = None,
    ) -> Fit:
        """Estimate the model, using every row that has an answer.

        Parameters
        ----------
        data
            One row per person.
        estimator
            ``"ml"``, ``"wls"`` or ``"wlsmv"``. The default is ``"ml"``, which uses all that
            the answers say, and allows for answers that are missing at random.
        weights, cluster
            Columns of sampling weights and of cluster labels.
        priors
            Normal priors as ``{"loadings": (mean, sd)}``, by kind of parameter or by name. The
            estimates are then the posterior mode, which steadies small samples.
        """
        estimator = self.choose_estimator(estimator)
        return self.fit_problem(self.prepare(data, estimator, weights, cluster, priors))

    def moderate(
        self,
        data: pd.DataFrame,
        covariates: Sequence[str],
        weights: str | None = None,
        cluster: str | None = None,
        priors: ModePriors | None = None,
        *,
        anchors: Sequence[str] = (),
        force: Sequence[Sequence[str]] = (),
    ) -> Moderated:
        """Let covariates move the trait's distribution and the items, as far as the data show.

        Parameters
        ----------
        data, weights, cluster, priors
            As in `fit`. A missing covariate drops nobody.
        covariates
            Columns. Numbers and ordered categories act smoothly, and other categories by level.
        anchors
            Items that nothing moves. None are needed: the sparsest explanation wins.
        force
            Effects that are in the model whatever the data say, as ``(item, covariate)`` for an
            item's location or ``(item, covariate, parameter)``.
        """
        from lvmodels.moderated import Moderated
        from lvmodels.moderation.analysis import check_request, moderate
        from lvmodels.moderation.basis import Basis

        self.refuse_regressions("moderate", "Name the covariates in its arguments instead.")
        covariates, anchors = names_of(covariates), names_of(anchors)
        problem = self.prepare(data, "ml", weights, cluster, priors)
        check_request(problem, covariates, anchors)
        basis = Basis.learn(problem.data.iloc[problem.rows], covariates, problem.sample.weights)
        single = self.fit_problem(problem)
        if not (single.converged and single.admissible):
            raise FitError(f"The model cannot be moderated until it fits everyone. {single.status}")
        moderation = moderate(problem, single.solution, single.calibration, basis, anchors, force)
        if not moderation.converged:
            warnings.warn("The moderated model did not converge.", FitWarning, stacklevel=2)
        return Moderated(single, moderation)

    def simulate(self, n: Sizes, seed: Seed = None, with_factors: bool = False) -> pd.DataFrame:
        """Answers from the population whose values the syntax gives, as in ``0.7*x2``.

        Unless written, loadings and variances are 1, means, covariances and regressions 0,
        covariates standard normal, and an ordered item is binary with threshold 0.
        With ``group=``, `n` is ``{group: size}``, in the order of any
        ``c()`` modifiers. `with_factors` adds the true traits.
        """
        return simulate(population(self, n), n, seed, with_factors)

    def to_pymc(self, data: pd.DataFrame, **options: Any) -> pm.Model:
        """The model as an ordinary `pm.Model`. Inside ``with pm.Model():`` it is added to that one.

        Your own priors and tensors enter through the options: see `lvmodels.bayes.build.Options`.
        """
        from lvmodels.bayes.build import Options, build

        problem = self._prepare_without_design(data, options)
        return build(problem, self.structure, Options(**options)).space.model

    def sample(self, data: pd.DataFrame, **options: Any) -> Posterior:
        """Draw from the posterior, warning if the chains have not converged.

        The options are those of `to_pymc` and of `lvmodels.bayes.sampling.sample`.
        """
        from lvmodels.bayes.posterior import Posterior
        from lvmodels.bayes.sampling import sample

        problem = self._prepare_without_design(data, options)
        posterior = Posterior.of(self, problem, *sample(problem, self.structure, **options))
        if not posterior.converged:
            warnings.warn(posterior.status, FitWarning, stacklevel=2)
        return posterior

    def prepare(
        self,
        data: pd.DataFrame,
        estimator: str = "ml",
        weights: str | None = None,
        cluster: str | None = None,
        priors: ModePriors | None = None,
    ) -> Problem:
        """Check and encode the data and lay out the parameters, without estimating them."""
        if priors and estimator != "ml":
            raise ModelError(f"priors need a likelihood, which {estimator.upper()} has not.")
        codebook = Codebook.learn(
            data, self.items, self.ordinal_items, self.link, self.group, self.reference,
            self.structure.outcomes,
        )  # fmt: skip
        codebook = replace(codebook, families=self.families)
        _refuse_too_many_categories(codebook, self.binary)
        responses = codebook.encode(data, weights, cluster)
        _refuse_degenerate_groups(codebook, responses)
        if self.covariates:
            codebook, responses = _with_covariates(codebook, responses, data, self.covariates)
        layout = self.layout(codebook)
        unlinked = [codebook.group_labels[g] for g in unlinked_groups(layout, codebook)]
        if unlinked and any(codebook.unasked) and self._would_link_if_all_were_asked(codebook):
            raise DataError(
                f"No chain of shared, invariant items links {unlinked} to the reference group "
                f"{codebook.group_labels[0]!r}, so they cannot be put on one scale."
            )
        refuse_mixed_formats(codebook, responses, shared_locations(layout))
        kept = data.copy(deep=False)  # pandas copies on write, so later edits do not reach it
        penalty = Penalty.of(priors, layout, self.structure) if priors else None
        return Problem(
            codebook, layout, estimator, unlinked, weights, cluster, penalty, kept, responses
        )

    def fit_problem(self, problem: Problem) -> Fit:
        """Estimate a prepared problem."""
        if not problem.layout.n_free:
            raise ModelError(
                "The model fixes every parameter, so there is nothing to fit. To score with known "
                "item parameters, use lv.from_item_parameters."
            )
        solution = problem.solve()
        if flat := unidentified(solution):
            names = np.array(problem.names)[flat].tolist()
            raise ModelError(
                f"The model is not identified by these data ({len(problem.sample)} people): "
                f"{', '.join(names[:8])}{', ...' * (len(names) > 8)} can change together without "
                "changing the fit. Fix or equate one of them, or add items."
            )
        fit = Fit.of(self, problem, solution)
        if not (fit.converged and fit.admissible):
            warnings.warn(fit.status, FitWarning, stacklevel=3)
        return fit

    def layout(self, codebook: Codebook) -> Layout:
        """The parameter table and matrices, given the items' categories and the groups."""
        table = build_table(self.structure, codebook, self._invariance(), self.std_lv)
        return layout_of(table, codebook.items, self.structure)

    def choose_estimator(self, estimator: str | None) -> str:
        """The default estimator, or the one asked for if it suits the model."""
        name = "ml" if estimator is None else str(estimator).lower()
        require_choice("estimator", name, ("ml", "wls", "wlsmv"))
        if name != "ml":
            self.refuse_regressions(name.upper(), "Use estimator='ml'.")
        for item, family in self.families.items():
            if name != "ml" and not FAMILIES[family].has_normal_residual:
                raise ModelError(
                    f"{name.upper()} needs graded items with link='probit', but {item!r} is "
                    f"{FAMILIES[family].title}."
                )
        return name

    def _prepare_without_design(self, data: pd.DataFrame, options: dict[str, Any]) -> Problem:
        self.refuse_regressions("sampling", "Use model.fit.")
        for option in ("weights", "cluster"):
            if (value := options.pop(option, None)) is not None:
                raise ModelError(
                    f"A posterior cannot honour {option}={value!r}: its intervals would be those "
                    f"of a simple random sample. Use model.fit(data, {option}={value!r})."
                )
        return self.prepare(data)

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


def _check_families(model: Model) -> None:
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
            FitWarning,
            stacklevel=4,
        )
    return replace(codebook, predictors=predictors), complete


def _refuse_too_many_categories(codebook: Codebook, binary: bool) -> None:
    for item, categories in codebook.categories.items():
        family = FAMILIES["twopl" if binary else codebook.family(item)]
        if len(categories) > family.most_categories:
            raise DataError(
                f"Item {item!r} has the answers {categories}, but the {family.title} "
                "model needs binary items. Use lv.grm for graded ones."
            )


def _refuse_degenerate_groups(codebook: Codebook, responses: Responses) -> None:
    """A group needs people, and a numeric item that is constant there has no finite likelihood."""
    for g, label in enumerate(codebook.group_labels):
        values = responses.values[responses.usable & (responses.group == g)]
        if not len(values):
            raise DataError(f"Everyone in the group {label!r} has a weight of 0.")
        constant = (np.fmax.reduce(values) == np.fmin.reduce(values)) & ~codebook.items.ordinal
        if constant.any():
            raise DataError(
                f"Item {codebook.names[constant.argmax()]!r} does not vary in the group {label!r}. "
                "Make it missing there, or merge or drop the group."
            )
