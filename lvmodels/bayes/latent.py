"""Drawing people's factors given their answers, by Metropolis steps from near the mode."""

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.bayes.residuals import locally_independent
from lvmodels.data.items import Items
from lvmodels.errors import FitError
from lvmodels.graphs import compiled
from lvmodels.graphs.structure import standard_form
from lvmodels.scoring.evidence import Evidence
from lvmodels.scoring.linear import numeric_evidence
from lvmodels.scoring.priors import Normal
from lvmodels.spec.matrices import Matrices


class Respondents:
    """A Markov chain for each of some people who share item parameters.

    It runs on x, the factors standardised by the `base` distribution. The proposal is a t
    distribution around a normal approximation, so that its tails cover the posterior's.
    """

    def __init__(self, items: Items, m: Matrices, base: Normal, values: Floats) -> None:
        self.items, self.n_factors = items, len(base.mean)
        try:
            m, base = locally_independent(items, m, base)
            self.mean, self.root = base.mean, np.linalg.cholesky(base.cov)
            if (m.residual_var < 0).any():
                raise np.linalg.LinAlgError
        except np.linalg.LinAlgError:
            raise FitError("These estimates are inadmissible, so they define no traits.") from None
        self.numeric = numeric_evidence(m, self.mean, self.root, values, ~items.ordinal)
        self.precision, self.pull = self.numeric
        self.x: Floats | None = None
        self.evidence: Evidence | None = None
        if items.ordinal.any():
            ordinal = m._replace(residual_var=np.where(items.ordinal, m.residual_var, 1.0))
            form = standard_form(ordinal, self.mean, self.root)
            self.evidence = Evidence(items, *form, values, self.numeric)
            mode, cov = self.evidence.mode("map", np.zeros_like(self.pull))
            precision = np.linalg.inv(cov)
            self.precision, self.pull = (
                precision - np.eye(len(self.mean)),
                np.matvec(precision, mode),
            )

    def draw(self, prior: Normal, rng: np.random.Generator, steps: int | None = None) -> Floats:
        """People x factors. `prior.mean` may have a row per person.

        Without `steps`, enough are taken to forget where the chains were.
        """
        k, size = self.n_factors, len(self.mean)
        own = self.root[:k, :k]
        precision, pull = np.eye(size), np.zeros_like(self.pull)
        precision[:k, :k] = own.T @ np.linalg.solve(prior.cov, own)
        pull[:, :k] = (prior.mean - self.mean[:k]) @ np.linalg.solve(prior.cov, own)
        cov = np.linalg.inv(self.precision + precision)
        centre, root = np.matvec(cov, self.pull + pull), np.linalg.cholesky(cov)
        if self.evidence is None:
            self.x = centre + np.matvec(root, rng.standard_normal(centre.shape))
        else:
            self._walk(centre, root, precision, pull, steps or 12 + 4 * size, rng)
        assert self.x is not None
        return self.mean[:k] + self.x[:, :k] @ own.T

    def _walk(
        self, centre: Floats, root: Floats, precision: Floats, pull: Floats, steps: int,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        n, size = centre.shape
        df = 4 + 2 * size
        curvature, slope = self.numeric[0] + precision, self.numeric[1] + pull
        proposal_precision = self.precision + precision

        def log_ratio(x: Floats) -> Floats:
            normal = np.vecdot(slope - 0.5 * np.matvec(curvature, x), x)
            distance = np.vecdot(np.matvec(proposal_precision, x - centre), x - centre)
            return self._ordinal_logp(x) + normal + 0.5 * (df + size) * np.log1p(distance / df)

        x = centre.copy() if self.x is None else self.x
        current = log_ratio(x)
        for _ in range(steps):
            noise = rng.standard_normal((n, size)) * np.sqrt(df / rng.chisquare(df, (n, 1)))
            proposed = centre + np.matvec(root, noise)
            ratio = log_ratio(proposed)
            accept = rng.standard_exponential(n) > current - ratio
            x[accept], current[accept] = proposed[accept], ratio[accept]
        self.x = x

    def _ordinal_logp(self, x: Floats) -> Floats:
        evidence = self.evidence
        assert evidence is not None
        predictor = x @ evidence.slopes.T
        cells = compiled.category_logp_only[self.items.link]
        logp = cells(predictor - evidence.lower, predictor - evidence.upper)[0]
        return (logp * evidence.given).sum(axis=1)
