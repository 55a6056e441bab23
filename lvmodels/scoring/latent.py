"""Drawing people's factors given their answers, by Metropolis steps from near the mode."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.errors import FitError
from lvmodels.scoring.evidence import Evidence, ordinal_form
from lvmodels.scoring.linear import numeric_evidence
from lvmodels.scoring.mode_starts import start_of_modes
from lvmodels.scoring.priors import Normal
from lvmodels.scoring.residuals import locally_independent
from lvmodels.spec.matrices import Matrices


class Respondents:
    """A Markov chain for each of some people who share item parameters.

    It runs on x, the factors standardised by the `base` distribution. The proposal is a t
    distribution around a normal approximation, so that its tails cover the posterior's.
    """

    def __init__(self, items: Items, m: Matrices, base: Normal, values: Floats) -> None:
        self.n_factors = len(base.mean)
        try:
            m, base = locally_independent(items, m, base)
            self.mean, self.root = base.mean, np.linalg.cholesky(base.cov)
            if (m.residual_var < 0).any():
                raise np.linalg.LinAlgError
        except np.linalg.LinAlgError:
            raise FitError("These estimates are inadmissible, so they define no traits.") from None
        # The answers' log-likelihood as a normal term, which is exact if all are numeric.
        numeric = numeric_evidence(m, self.mean, self.root, values, ~items.ordinal)
        self.precision, self.pull = numeric
        self.x: Floats | None = None
        self.evidence: Evidence | None = None
        if items.any_ordinal:
            form = ordinal_form(items, m, self.mean, self.root)
            self.evidence = Evidence(items, form, values, numeric)
            mode, cov = self.evidence.mode("map", start_of_modes(items, form, values, "map"))
            with_prior = np.linalg.inv(cov)
            self.precision = with_prior - np.eye(len(self.mean))
            self.pull = np.matvec(with_prior, mode)

    def draw(self, prior: Normal, rng: np.random.Generator, steps: int | None = None) -> Floats:
        """People x factors. `prior.mean` may have a row per person.

        Without `steps`, enough are taken to forget where the chains were.
        """
        k, size = self.n_factors, len(self.mean)
        of_factors = self.root[:k, :k]
        prior_precision, prior_pull = np.eye(size), np.zeros_like(self.pull)
        prior_precision[:k, :k] = of_factors.T @ np.linalg.solve(prior.cov, of_factors)
        prior_pull[:, :k] = (prior.mean - self.mean[:k]) @ np.linalg.solve(prior.cov, of_factors)
        precision = self.precision + prior_precision
        cov = np.linalg.inv(precision)
        centre, root = np.matvec(cov, self.pull + prior_pull), np.linalg.cholesky(cov)
        if (evidence := self.evidence) is None:
            x = centre + np.matvec(root, rng.standard_normal(centre.shape))
        else:
            exact_precision = evidence.precision + prior_precision
            exact_pull = evidence.pull + prior_pull

            def log_density(x: Floats) -> Floats:
                normal = np.vecdot(exact_pull - 0.5 * np.matvec(exact_precision, x), x)
                return evidence.ordinal_loglik(x) + normal

            proposal = Student(centre, root, precision, df=4 + 2 * size)
            start = centre if self.x is None else self.x
            x = self.x = metropolis(log_density, proposal, start, steps or 12 + 4 * size, rng)
        return self.mean[:k] + x[:, :k] @ of_factors.T


class Student(NamedTuple):
    """A t distribution for each person, whose scale matrix has this root and this inverse."""

    centre: Floats
    root: Floats
    precision: Floats
    df: int

    def draw(self, rng: np.random.Generator) -> Floats:
        """One for each person."""
        noise = rng.standard_normal(self.centre.shape)
        stretch = np.sqrt(self.df / rng.chisquare(self.df, (len(noise), 1)))
        return self.centre + np.matvec(self.root, noise * stretch)

    def log_density(self, x: Floats) -> Floats:
        """Up to each person's constant."""
        distance = np.vecdot(np.matvec(self.precision, x - self.centre), x - self.centre)
        return -0.5 * (self.df + x.shape[1]) * np.log1p(distance / self.df)


def metropolis(
    log_density: Callable[[Floats], Floats],
    proposal: Student,
    start: Floats,
    steps: int,
    rng: np.random.Generator,
) -> Floats:
    """Each row's chain, after some steps of independent proposals."""
    x, current = start.copy(), log_density(start) - proposal.log_density(start)
    for _ in range(steps):
        proposed = proposal.draw(rng)
        ratio = log_density(proposed) - proposal.log_density(proposed)
        accept = rng.standard_exponential(len(x)) > current - ratio
        x[accept], current[accept] = proposed[accept], ratio[accept]
    return x
