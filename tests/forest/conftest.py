import numpy as np
import pandas as pd
import pytest

from forest import LVForest
from simulations import designs


@pytest.fixture(scope="session")
def biased():
    """Real differences by group and age, and item 1 biased by group."""
    return designs.group_gap(np.random.default_rng(11), biased=(0,))


@pytest.fixture(scope="session")
def grown(biased):
    return LVForest(biased.model, biased.covariates, n_trees=50, seed=1).fit(biased.data)


@pytest.fixture(scope="session")
def gap():
    """The groups' difference in mean score, in SDs."""

    def gap(scores, survey):
        by_group = pd.Series(np.asarray(scores)).groupby(survey.data["group"].to_numpy()).mean()
        return (by_group[1] - by_group[0]) / np.std(scores)

    return gap
