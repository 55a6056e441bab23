"""Models that need propagation recover the truth, and can be tested and split like any other."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from forest import LVTree
from simulations import factor_designs as designs

POPULATIONS = {
    "five factors": designs.correlated(5, 4),
    "bifactor": designs.bifactor(3, 4),
    "residual covariances": designs.with_residual_covariances(),
}


@pytest.mark.parametrize(
    "population", [*POPULATIONS.values(), designs.correlated(10, 6)], ids=[*POPULATIONS, "ten"]
)
def test_all_estimates_together_lie_in_their_confidence_region(population):
    fit = population.model.fit(population.draw(1500, seed=1))
    truth = {}
    for (lhs, op, rhs), value in population.truth.items():
        truth[lhs + op + rhs] = truth[rhs + op + lhs] = value
    error = fit.theta - [truth[name.replace(" ", "")] for name in fit.covariance]
    assert fit.estimator == "ml" and fit.converged and fit.admissible
    assert stats.chi2.sf(error @ np.linalg.solve(fit.covariance, error), len(error)) > 0.001


def test_skip_logic_misleads_least_squares_but_not_the_default():
    population = POPULATIONS["five factors"]
    data = designs.skipping(population.draw(3000, seed=1), 4)

    def errors(estimator):
        table = population.model.fit(data, estimator).parameters.set_index(["lhs", "op", "rhs"])
        loadings = table.loc[list(population.standardised_loadings)]
        return (loadings["std"] - pd.Series(population.standardised_loadings)) / loadings["std_se"]

    assert errors(None).abs().max() < 3.5  # 1% for the furthest of twenty
    assert errors("wlsmv").abs().max() > 5


@pytest.mark.parametrize("name", POPULATIONS)
def test_a_shifted_item_is_traced_to_its_covariate_by_tests_and_trees(name):
    population, rng = POPULATIONS[name], np.random.default_rng(1)
    harder = {key: value + 1 for key, value in population.truth.items() if key[:2] == ("y3", "|")}
    halves = population.draw(800, rng), designs.Population(population.truth | harder).draw(800, rng)
    data = pd.concat(halves, ignore_index=True)
    data = data.assign(side=np.repeat(["a", "b"], 800), noise=rng.normal(size=1600))
    pvalue = population.model.fit(data).stability(["side", "noise"])["pvalue"]
    assert pvalue["side"] < 1e-6 and pvalue["noise"] > 0.001
    grown = LVTree(population.model, ["side", "noise"], seed=1, progress=False).fit(data)
    first_splits = {rule.split(" and ")[0] for rule in grown.leaves["rule"]}
    assert first_splits == {"side = a", "side = b"}
    assert np.isfinite(grown.scores()[list(population.model.factors)]).all(axis=None)
