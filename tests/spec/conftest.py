import numpy as np
import pytest

import lvmodels as lv


@pytest.fixture(scope="session")
def bfi():
    return lv.datasets.bfi().dropna().head(600).assign(third=np.arange(600) % 3)
