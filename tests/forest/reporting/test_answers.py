"""Whether the forest helped, in words."""

import pandas as pd
import pytest

from forest.reporting.answers import did_it_help


@pytest.mark.parametrize(
    ("over_one", "over_moderated", "start", "end"),
    [
        ((0.05, 0.01), (0.02, 0.005), "Yes.", "bring a clear gain."),
        ((0.01, 0.01), (0.005, 0.005), "Not clearly.", "bring no clear gain."),
        ((0.05, 0.01), (-0.02, 0.005), "Yes.", "bring a loss."),
        ((-0.01, 0.01), (0, 0), "No.", "is the moderated model."),
    ],
)
def test_a_gain_counts_only_beyond_its_error(over_one, over_moderated, start, end):
    gains = pd.DataFrame([over_one, over_moderated], ["one model", "moderated"], ["gain", "se"])
    text = did_it_help(gains.assign(n=500))
    assert text.startswith(start) and text.endswith(end)
