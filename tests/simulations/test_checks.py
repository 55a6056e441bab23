"""The checks of the manual's claims, at the smallest size."""

import pytest

from lvmodels.cli import main
from simulations.checks import dif, fit_statistics, recovery


def test_the_dif_check_finds_its_shifted_items():
    table = dif.summarise(dif.STUDY.run(1)).sort_index()
    assert (table.loc[0.5, ["finds_y1", "finds_y6"]] == 1).all(axis=None)
    assert table.loc[0.0, "finds_y1"].isna().all()


def test_pairs_that_are_never_seen_cost_the_fit_check_a_degree_of_freedom_each():
    df = fit_statistics.summarise(fit_statistics.STUDY.run(1))["df"]
    one_factor = df.xs(1, level="factors")
    assert set(one_factor.drop("design", level="gaps")) == {20}
    assert set(one_factor.xs("design", level="gaps")) == {16}


def test_the_recovery_check_knows_the_truth_of_every_free_parameter():
    table = recovery.summarise(recovery.STUDY.run(1))
    assert table.loc["five factors", "intervals"] == 20 + 60 + 10
    assert (table["coverage"] > 0.8).all() and (table["bias"].abs() < 0.03).all()


def test_the_command_counts_the_fits(capsys):
    main(["check", "stability-level", "--replications", "1", "--n-jobs", "1"])
    assert "Fits: 11 ok" in capsys.readouterr().out


def test_an_unknown_check_lists_the_known_ones():
    with pytest.raises(SystemExit, match="'fit-statistics'"):
        main(["check", "fit"])
