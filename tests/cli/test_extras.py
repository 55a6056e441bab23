"""The further tables of `lvmodels fit`, and their place in its report."""

from pathlib import Path

import pandas as pd
import pytest

from methods_cases import ABILITIES, R, pupils

FIT = "fit", "pupils.csv", "--model", ABILITIES, "--out", "out"


def test_each_table_is_written_and_the_report_names_the_largest_index(run):
    pupils().to_csv("pupils.csv", index=False)
    draws = "--plausible-values", 2, "--condition-on", "school,ageyr", "--seed", 1
    printed = run(*FIT, "--estimator", "mlr", "--modification-indices", "--omega", *draws).out
    assert f"scaled chi-square = {R['mlr']['complete']['measures']['chisq.scaled']:.2f}" in printed
    assert list(pd.read_csv("out/modification-indices.csv").iloc[0, :3]) == ["visual", "=~", "x9"]
    omega = pd.read_csv("out/omega.csv", index_col="factor")["omega"]
    assert dict(omega) == pytest.approx(R["omega"]["numeric"], rel=0.002)
    values = pd.read_csv("out/plausible-values.csv")
    assert values.shape == (301, 7) and list(values)[:3] == ["row", "visual_1", "visual_2"]
    page = Path("out/report.html").read_text()
    assert "Sums of items" in page and "visual =~ x9" in page


def test_conditioning_without_plausible_values_is_refused(run):
    with pytest.raises(SystemExit, match="need --plausible-values"):
        run(*FIT, "--condition-on", "school")
