"""A measurement model, before it meets data."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lvmodels.errors import ConvergenceError, FitError, FitWarning, ModelError
from lvmodels.estimation.penalty import ModePriors
from lvmodels.estimation.solve import unidentified
from lvmodels.fit import Fit
from lvmodels.generating.answers import Seed, Sizes, simulate
from lvmodels.generating.population import population
from lvmodels.problem import Problem
from lvmodels.scoring.predictors import names_of
from lvmodels.specification import Specification

if TYPE_CHECKING:
    import pymc as pm

    from lvmodels.bayes.posterior import Posterior
    from lvmodels.moderated import Moderated


@dataclass(frozen=True)
class Model(Specification):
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
            ``"ml"``, ``"mlr"``, ``"wls"`` or ``"wlsmv"``. The default is ``"ml"``, which uses all
            that the answers say, and allows for answers that are missing at random. ``"mlr"`` adds
            errors, tests and fit indices for numeric items that are not normal.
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
            reason = f"The model cannot be moderated until it fits everyone. {single.status}"
            raise FitError(reason) if single.converged else ConvergenceError(reason, single)
        moderation = moderate(problem, single.solution, single.calibration, basis, anchors, force)
        moderated = Moderated(single, moderation, {"force": force, "priors": priors})
        if not moderated.converged:
            warnings.warn(moderated.status, FitWarning, stacklevel=2)
        return moderated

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

    def sample(
        self, data: pd.DataFrame, moderate: Sequence[str] | None = None, **options: Any
    ) -> Posterior:
        """Draw from the posterior, warning if the chains have not converged.

        The options are those of `to_pymc` and of `lvmodels.bayes.sampling.sample`. With the
        covariates to `moderate` by, this is short for ``model.moderate(data, ...).sample()``.
        """
        from lvmodels.bayes.posterior import Posterior
        from lvmodels.bayes.sampling import sample

        problem = self._prepare_without_design(data, options)
        if moderate is not None:
            return self.moderate(data, moderate).sample(**options)
        draws = sample(problem, self.structure, **options)
        return Posterior.of(self, problem, *draws).warn_unless_converged()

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

    def _prepare_without_design(self, data: pd.DataFrame, options: dict[str, Any]) -> Problem:
        from lvmodels.bayes.sampling import refuse_design

        refuse_design(options.pop("weights", None), options.pop("cluster", None))
        return self.prepare(data)
