"""Whether moderation and its subgroups predict people whom they have not seen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats
from lvmodels.estimation.solve import solve
from lvmodels.moderation.analysis import left_to_groups
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.directions import Directions
from lvmodels.moderation.faint import Faint, faint_interactions
from lvmodels.moderation.fitting import Search
from lvmodels.moderation.population import Population
from lvmodels.problem import Problem
from lvmodels.scoring.calibration import Calibration

_HELD_OUT = 0.3
_MOST_PEOPLE = 15_000  # enough to tell; a larger sample only gains more


def held_out_gains(
    problem: Problem, single: Calibration, covariates: Sequence[str], anchors: Sequence[str]
) -> pd.DataFrame:
    """Refit without some people or clusters. Rows are the models that subgroups are compared with:
    the mean `gain` in those people's log-likelihood, its `se`, and their number `n`.
    """
    sample, layout = problem.sample, problem.layout
    units = np.arange(len(sample)) if sample.cluster is None else sample.cluster
    luck = np.random.default_rng(0).permutation(units.max() + 1)[units] / (units.max() + 1)
    luck *= max(len(sample) / _MOST_PEOPLE, 1)
    tested, kept = (
        np.flatnonzero(luck < _HELD_OUT),
        np.flatnonzero((luck >= _HELD_OUT) & (luck < 1)),
    )
    data, test = problem.data[list(covariates)].iloc[problem.rows], sample.take(tested)
    train = sample.take(kept)
    solution = solve(layout, train, "ml", problem.penalty, tolerance=1e-3)
    population = Population.of(layout)
    basis = Basis.learn(data.iloc[kept], covariates, train.weights, for_forest=True)
    directions = Directions.of(population, solution, anchors)
    idle = left_to_groups(single, basis, data.iloc[kept], train.group, directions)
    kinds = dict.fromkeys(idle, "none")
    search = Search(solution, population, basis, data.iloc[kept], directions, kinds)

    def loglik(faint: Faint | None = None) -> Floats:
        offsets = search.offsets(search.basis.columns(data.iloc[tested]), search.coefficients)
        if faint:
            by_column = faint.coefficients @ directions.matrix
            offsets += faint.basis.combined(faint.basis.columns(data.iloc[tested]), by_column)
        groups = layout.all_matrices(search.theta)
        return population.evaluate(groups, test.values, test.group, offsets).loglik

    simpler = {"one model": loglik()}
    search.settle()
    simpler["moderated"] = loglik()
    search = search.with_subgroups()
    final = loglik(faint_interactions(search, n_draws=0))
    rows = {}
    for name, theirs in simpler.items():
        gain = np.average(final - theirs, weights=test.weights)
        totals = test.cluster_totals((test.weights * (final - theirs - gain))[:, None])
        rows[name] = gain, np.linalg.norm(totals) / test.weights.sum(), len(test)
    return pd.DataFrame.from_dict(rows, "index", columns=["gain", "se", "n"]).rename_axis("over")
