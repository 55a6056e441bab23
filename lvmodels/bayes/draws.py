"""A posterior's draws, and the item parameters and trait distributions at each."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes import free
from lvmodels.bayes.effects import Effects
from lvmodels.bayes.regressions import covariate_effects
from lvmodels.bayes.traits import PersonalIntegral, prior_moments
from lvmodels.errors import ModelError
from lvmodels.problem import Problem
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.plausible import draw_latent
from lvmodels.scoring.priors import Normal, Prior
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.paths import PathLayout

if TYPE_CHECKING:  # it imports PyMC, which scoring does not need
    from lvmodels.bayes.covariate_model import CovariateModel


@dataclass(frozen=True)
class AtDraw(Calibration):
    """With any `effects` on the rows of the fitted data, which `fitted` lists by group.

    If they are on other rows, `everyone` is the fitted people's `population`.
    """

    effects: Effects = field(default_factory=Effects)
    fitted: dict[int, Ints] = field(default_factory=dict)
    everyone: Normal | None = None

    @cached_property
    def population(self) -> Normal:
        """The factors' distribution in all the fitted people together."""
        if self.everyone or not self.effects.is_personal:
            return self.everyone or super().population
        means, covs = self.priors
        return Normal(means.mean(axis=0), covs.mean(axis=0) + np.cov(means.T, ddof=0))

    @property
    def priors(self) -> tuple[Floats, Floats]:
        """The factors' means and covariances for each of the fitted people, in the data's order."""
        by_group = [self._priors(g, rows) for g, rows in self.fitted.items()]
        order = np.argsort(np.concatenate(list(self.fitted.values())))
        means, covs = (np.concatenate(parts)[order] for parts in zip(*by_group, strict=True))
        return means, covs

    def differs_by_person(self, own_priors: bool) -> bool:
        """Whether two people of one group can get different scores for the same answers."""
        return self.effects.has_personal_items or (own_priors and self.effects.is_personal)

    def integral(
        self, g: int, rows: Ints, values: Floats, prior: Prior, within_group: bool
    ) -> PersonalIntegral:
        """For some rows of the fitted data's values."""
        m, effects = self.groups[g], self.effects.of_people(rows)
        if shared := self.shared_prior(prior, within_group):
            m = m._replace(paths=0 * m.paths, factor_means=shared.mean, factor_cov=shared.cov)
            effects = effects._replace(person_trait_mean=None, person_trait_sd=None)
        return PersonalIntegral(self.codebook.items, m, effects, values[rows])

    def draw_factors(self, g: int, rows: Ints, values: Floats, rng: np.random.Generator) -> Floats:
        """Some people's factors given their answers, under the model's own prior."""
        if self.effects.is_personal:
            return self.integral(g, rows, values, "group", within_group=True).draw(rng)
        m, prior = self.groups[g], self.distributions[g]
        return draw_latent(self.codebook.items, m, prior, values[rows], rng)

    def prior_variances(self, group: Ints, shared: Normal | None) -> Floats:
        """People x factors, under a shared prior or else their own."""
        priors = [shared or normal for normal in self.distributions]
        variances = np.array([normal.cov.diagonal() for normal in priors])[group]
        for g, rows in self.fitted.items() if shared is None else ():
            variances[rows] = np.diagonal(self._priors(g, rows)[1], axis1=1, axis2=2)
        return variances

    def _priors(self, g: int, rows: Ints) -> tuple[Floats, Floats]:
        return prior_moments(self.groups[g], self.effects.of_people(rows), len(rows))


@dataclass(frozen=True, eq=False)
class Draws:
    """`theta` is chains x draws x free parameters. `scope` names the scale within `idata`."""

    problem: Problem
    theta: Floats
    idata: xr.DataTree
    scope: str = ""
    covariate_model: CovariateModel | None = None

    @property
    def flat(self) -> Floats:
        """`theta`, one chain after the other."""
        return self.theta.reshape(-1, self.theta.shape[-1])

    @cached_property
    def effects(self) -> Effects:
        """The draws of the user's tensors, on a first axis like that of `flat`.

        A moderated model keeps none; it has the effects of its mean coefficients, as one draw.
        """
        if self.covariate_model:
            at_mean = self.moderated_at(slice(None), self._columns, self.problem.responses.group)
            return Effects(**{name: part[None] for name, part in at_mean.given.items()})
        posterior, effects = self.idata["posterior"], {}
        for name in Effects._fields:
            if (draws := posterior.get(free.scoped(self.scope, name))) is not None:
                effects[name] = draws.to_numpy().reshape(-1, *draws.shape[2:])
        return Effects(**effects)

    @cached_property
    def coefficients(self) -> Floats:
        """A moderated model's draws x columns x directions."""
        assert self.covariate_model
        draws = self.idata["posterior"][free.scoped(self.scope, free.COEFFICIENTS)].to_numpy()
        return self.covariate_model.matrices(draws.reshape(len(self.flat), -1))

    @property
    def by_person(self) -> list[str]:
        """The posterior's variables, of any scale, that are effects or sampled factors."""
        names = map(str, self.idata["posterior"].data_vars)
        return [
            n for n in names if n.split("::")[-1] in (*Effects._fields, free.LATENT, free.TRAIT)
        ]

    @property
    def variables(self) -> list[str]:
        """All that this scale has put in the posterior."""
        names = free.variable_names(self.problem.layout)
        return [free.scoped(self.scope, name) for name in names] + self.by_person

    def spaced(self, count: int) -> list[int]:
        """The places of evenly spaced draws; of every draw if there are no more than that."""
        if not (isinstance(count, int | np.integer) and count >= 1):
            raise ModelError(f"The number of draws must be a positive whole number, not {count!r}.")
        total = len(self.flat)
        return (
            ((np.arange(min(count, total)) + 0.5) * total / min(count, total)).astype(int).tolist()
        )

    def effects_at(self, draw: int) -> Effects:
        """One draw's, on every row of the data; or those of a regression's covariates."""
        layout = self.problem.layout
        if self.covariate_model:
            return self.moderated_at(draw, self._columns, self.problem.responses.group)
        if isinstance(layout, PathLayout) and layout.terms:
            stacked = Matrices(
                *map(np.array, zip(*layout.all_matrices(self.flat[draw]), strict=True))
            )
            people = self.problem.responses
            return covariate_effects(layout, stacked, people.covariates, people.group)
        return self._on_all_rows({name: part[draw] for name, part in self.effects.given.items()})

    def moderated_at(self, draws: int | slice, columns: Floats, group: Ints) -> Effects:
        """A moderated model's effects on any people, at a draw or at the mean of some."""
        assert self.covariate_model
        theta, matrix = self.flat[draws], self.coefficients[draws]
        if isinstance(draws, slice):
            theta, matrix = theta.mean(axis=0), matrix.mean(axis=0)
        loadings = np.array([m.loadings for m in self.problem.layout.all_matrices(theta)])
        return self.covariate_model.effects(matrix, loadings, columns, group)

    def at(self, draw: int, group_sizes: Floats) -> AtDraw:
        """What scoring needs of one draw."""
        return self._calibration(self.flat[draw], self.effects_at(draw), group_sizes)

    def mean(self, group_sizes: Floats) -> AtDraw:
        """The same at the posterior mean."""
        means = {name: part.mean(axis=0) for name, part in self.effects.given.items()}
        return self._calibration(self.flat.mean(axis=0), self._on_all_rows(means), group_sizes)

    @cached_property
    def fitted(self) -> dict[int, Ints]:
        """Each group's rows of the data that have an answer."""
        return {g: self.problem.rows[rows] for g, rows in self.problem.sample.group_rows.items()}

    @cached_property
    def _columns(self) -> Floats:
        assert self.covariate_model
        return self.covariate_model.columns(self.problem.data)

    def _calibration(self, theta: Floats, effects: Effects, group_sizes: Floats) -> AtDraw:
        problem = self.problem
        groups = [effects.on_group(m, g) for g, m in enumerate(problem.layout.all_matrices(theta))]
        return AtDraw(
            problem.codebook, problem.layout.factors, groups, group_sizes, problem.unlinked,
            effects, self.fitted if effects.is_personal else {},
        )  # fmt: skip

    def _on_all_rows(self, effects: dict[str, Floats]) -> Effects:
        for name, part in effects.items():
            if name.startswith("person") and len(part) != len(self.problem.data):
                if len(part) != len(self.problem.rows):
                    raise ModelError(
                        f"The draws of {name} have the shape {part.shape}, which is not for these "
                        f"data's {self.problem.rows.shape} people."
                    )
                effects[name] = np.ones((len(self.problem.data), part.shape[1]))
                effects[name][self.problem.rows] = part
        return Effects(**effects)


def find_scope(problem: Problem, idata: xr.DataTree) -> str:
    """The name of the nested model that holds the problem's parameters; none for a plain one."""
    posterior, (name, at) = idata["posterior"], next(iter(free.places(problem.layout).items()))
    variables = (str(variable).rpartition("::") for variable in posterior.data_vars)
    scopes = [scope for scope, _, variable in variables if variable == name]
    if len(scopes) > 1:
        labels, dim = [problem.names[i] for i in at], free.dimension(name)
        alike = [
            s for s in scopes if list(posterior.indexes.get(free.scoped(s, dim), ())) == labels
        ]
        scopes = alike or scopes
    if len(scopes) > 1:
        raise ModelError(f"The draws hold several scales. Pass name=, one of {scopes}.")
    return scopes[0] if scopes else ""
