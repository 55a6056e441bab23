"""Importance, drivers and coverage recover what was planted."""


def test_importance_and_drivers_tell_bias_from_real_differences(grown):
    assert grown.importance.loc[["group", "age"], "importance"].sum() > 0.95
    drivers = grown.drivers
    assert drivers.at["group", "y1"] > 0.9 and drivers.at["group", "mean of eta"] > 0.9
    assert drivers.at["age", "mean of eta"] > 0.9 and drivers.at["age", "y1"] < 0.2


def test_coverage_rises_to_the_relevant_share(grown):
    coverage = grown.coverage()
    assert coverage.is_monotonic_increasing and len(coverage) == 50
    assert coverage.iloc[-1] == (grown.scores()["basis"] == "relevant").mean()
