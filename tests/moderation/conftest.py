import numpy as np
import pytest

import lvmodels as lv


@pytest.fixture(scope="session")
def _messy(_survey):
    """The survey with a missing age, a missing region, rare regions and a measured income."""
    data = _survey.assign(income=np.random.default_rng(2).lognormal(8, 1, len(_survey)))
    data.loc[::23, "age"] = data.loc[::31, "region"] = np.nan
    data.loc[[1, 2, 3], "region"] = ["Tristan da Cunha", "Pitcairn", "Pitcairn"]
    return data


@pytest.fixture
def messy(_messy):
    return _messy.copy()


@pytest.fixture(scope="session")
def moderated(_messy):
    model = lv.Model("f =~ q1 + q2 + q3 + q4", ordered=True, std_lv=True)
    return model.moderate(_messy, ["region", "age", "income"])
