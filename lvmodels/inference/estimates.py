"""A fit as data: what tests, summaries and files are functions of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats
from lvmodels.data.covariates import RankedCovariates
from lvmodels.errors import ModelError
from lvmodels.estimation.solve import Solution, revisit
from lvmodels.inference import tables
from lvmodels.inference.parameters import parameter_estimates
from lvmodels.problem import Problem
from lvmodels.scoring.calibration import Calibration, reliability
from lvmodels.scoring.priors import Prior
from lvmodels.scoring.regression import calibrated
from lvmodels.specification import Specification
from lvmodels.stability.focus import Focus, Parameters, centred
from lvmodels.stability.process import DEFAULT_TRIM, Process


@dataclass(repr=False, eq=False)
class Estimates:
    """The estimates, with their tables and scores, each computed when first asked for."""

    model: Specification
    problem: Problem
    theta: Floats
    group_sizes: Floats
    converged: bool
    defects: Sequence[str]

    @classmethod
    def of(cls, model: Specification, problem: Problem, solution: Solution) -> Self:
        """Wrap an estimator's solution."""
        sizes = problem.sample.group_sizes
        fit = cls(model, problem, solution.point.theta, sizes, solution.converged, solution.defects)
        fit.solution = solution
        return fit

    @cached_property
    def solution(self) -> Solution:
        """The estimator's own view of the estimates; needs the rows."""
        problem = self.problem
        return revisit(
            problem.layout, problem.sample, problem.estimator, problem.penalty, self.theta
        )

    @property
    def estimator(self) -> str:
        """`"ml"`, `"mlr"`, `"wls"` or `"wlsmv"`."""
        return self.problem.estimator

    @property
    def admissible(self) -> bool:
        """Whether the estimates describe a possible population."""
        return not self.defects

    @property
    def status(self) -> str:
        """Convergence and admissibility in words."""
        search = "The fit converged" if self.converged else "The fit did not converge"
        if self.admissible:
            return f"{search}."
        return f"{search}; it is inadmissible: {'; '.join(self.defects)}."

    @cached_property
    def calibration(self) -> Calibration:
        """The item parameters and trait distributions, apart from how they were estimated."""
        problem = self.problem
        return calibrated(
            problem.codebook, problem.layout, self.theta, self.group_sizes, problem.unlinked
        )

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the free parameters' estimates."""
        return pd.DataFrame(self.covariance_values, self.problem.names, self.problem.names)

    @cached_property
    def covariance_values(self) -> Floats:
        """The same without names."""
        return self.solution.covariance()

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row per parameter and group, and per definition (``:=``).

        Columns are lhs, op, rhs, group, label and free; est, se, z, pvalue and the 95% interval
        lower to upper; and the same for the standardised estimate: std, std_se and so on.
        """
        groups = self.problem.layout.all_matrices(self.theta)
        return parameter_estimates(
            self.model.structure, self.problem, groups, self.covariance_values
        )

    @cached_property
    def measures(self) -> pd.Series:
        """Sample size, log-likelihood, the test of fit and the fit indices."""
        return tables.measures(self.solution)

    @property
    def why_untested(self) -> str:
        """Why the sample allows no valid test of fit, nor indices from one; empty if it does."""
        return self.measures.attrs["why_untested"]

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """Observed less implied correlations of the items, by group if there are groups."""
        return tables.residual_correlations(self.problem, self.solution)

    def contributions(self) -> pd.DataFrame:
        """Each person's weighted gradient of the objective: people x free parameters.

        The columns sum to zero. A row without answers contributes zeros.
        """
        problem = self.problem
        by_row = np.zeros((len(problem.data), problem.layout.n_free))
        used = self.solution.point.contributions()
        by_row[problem.rows] = (
            used if self.solution.penalty is None else centred(used, self.solution)
        )
        return pd.DataFrame(by_row, problem.data.index, problem.names, copy=False)

    def loglik(self, data: pd.DataFrame | None = None) -> pd.Series:
        """Each row's marginal log-likelihood under the estimates, unweighted, on the data's index.

        It is that of the answers given, in the row's own group; a row without answers gets 0.
        With regressions it covers outcomes too, given the covariates, and is NaN if one is missing.
        """
        return self.calibration.loglik(self.problem.data if data is None else data)

    def stability(
        self,
        covariates: Sequence[str],
        parameters: Parameters = "all",
        trim: float = DEFAULT_TRIM,
        small_sample: bool = True,
    ) -> pd.DataFrame:
        """Test whether the parameters change along each covariate (M-fluctuation tests).

        Parameters
        ----------
        covariates
            Columns of the fitted data. Numbers get supLM, ordered categoricals and numbers with
            ten values or fewer get the ordinal maxLM, and anything else the categorical LM.
        parameters
            ``"all"``; ``"items"`` for the item parameters net of changes in the trait's mean and
            variance; names of items, tested likewise against the other items; or names of columns
            of `contributions`, tested net of all the others.
        trim
            The share of people at each end of a number's range where supLM tries no cut.
        small_sample
            Allow for the sample's size and for rare answers. False gives strucchange's p-values.

        Returns
        -------
        A row per covariate: test, statistic, pvalue, pvalue_adjusted (Bonferroni) and n.
        """
        if not 0 <= trim < 0.5:
            raise ModelError(f"trim must be at least 0 and below 0.5, not {trim}.")
        problem = self.problem
        ranked = RankedCovariates.of(problem.data, covariates)
        for name in (covariate.name for covariate in ranked.covariates):
            if name in (*self.model.covariates, *self.model.structure.outcomes):
                raise ModelError(
                    f"{name!r} is part of the model's regressions, so contributions differ along "
                    "it even if nothing is unstable. Use it as group=, and compare fits."
                )
        focus = Focus.of(problem.layout, parameters, problem.codebook.group_labels)
        return Process(self.solution, focus, ranked, problem.rows, trim, small_sample).table()

    def scores(
        self,
        data: pd.DataFrame | None = None,
        method: str = "eap",
        prior: Prior = "pooled",
        within_group: bool = False,
    ) -> pd.DataFrame:
        """Each person's score and standard error on each factor, on the data's index.

        Parameters
        ----------
        data
            New rows; by default the fitted ones. A row without answers gets NaN.
        method
            ``"eap"`` (posterior mean), ``"map"`` (posterior mode), ``"ml"`` (Bartlett's for
            numeric items; infinite for extreme ordinal answers) or ``"wle"`` (Warm's).
        prior
            ``"pooled"`` gives everyone the whole sample's distribution, ``"fixed"`` the reference
            group's, ``"group"`` that of their own group and covariates, and ``(mean, sd)`` one of
            your choice.
        within_group
            Score each group on its own scale, which groups that nothing links require.
        """
        return self.calibration.scores(
            self.problem.data if data is None else data, method, prior, within_group
        )

    def reliability(
        self,
        data: pd.DataFrame | None = None,
        method: str = "eap",
        prior: Prior = "pooled",
        within_group: bool = False,
    ) -> pd.Series:
        """The empirical reliability of each factor's `scores`."""
        scores = self.scores(data, method, prior, within_group)
        by_factor = {
            f: reliability(scores[f], scores[f"{f}_se"], method) for f in self.model.factors
        }
        return pd.Series(by_factor, name="reliability")
