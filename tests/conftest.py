import numpy as np
import pandas as pd
import pytest

import lvmodels as lv
from lvmodels.cli import main


def pytest_collection_modifyitems(items):
    """The notebooks compile for minutes, so they go first and no worker is left waiting."""
    items.sort(key=lambda item: item.path.name != "test_notebooks.py")


@pytest.fixture(scope="session")
def _survey():
    """Four items answered 1 to 3. In the east, and among the old, one item is easier."""
    rng, n = np.random.default_rng(1), 900
    region, age = rng.choice(["east", "süd", "west"], n), rng.integers(36, 160, n) / 2
    responses = rng.normal(size=(n, 1)) + rng.normal(size=(n, 4))
    responses[:, 2] += 1.5 * (region == "east")
    responses[:, 3] += 1.5 * (age > 50)
    items = pd.DataFrame(
        np.digitize(responses, [-0.5, 0.8]) + 1.0, columns=[f"q{j}" for j in "1234"]
    )
    items.iloc[::17, 1] = items.iloc[5] = np.nan
    people = pd.DataFrame({"person": [f"{i:05d}" for i in range(n)], "region": region, "age": age})
    return pd.concat([people, items], axis=1)


@pytest.fixture
def survey(_survey):
    return _survey.copy()


@pytest.fixture
def model():
    return lv.Model("f =~ q1 + q2 + q3 + q4", ordered=True)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        main([str(argument) for argument in arguments])
        return capsys.readouterr()

    return run
