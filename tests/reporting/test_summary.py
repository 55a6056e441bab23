"""The summary and its tables."""

from dataclasses import replace

from numpy.testing import assert_allclose

from lvmodels import summary
from two_groups import agreeableness


def test_the_summary_says_what_was_done():
    text = " ".join(agreeableness().summary().split())
    for phrase in (
        "marginal ML, logit link",
        "C2 = ",
        "prior 'pooled'",
        "The fit converged",
        "2,800 of 2,800 used, 91 of them incomplete",
        "A1 ordinal 1 < 2 < 3 < 4 < 5 < 6 theta (reversed)",
        "higher A2, A3, A4, A5 and lower A1",
    ):
        assert phrase in text


def test_groups_are_compared_by_latent_means_which_mean_scores_understate():
    fit = agreeableness()
    male = summary.group_table(fit).loc["theta", "male"]
    row = fit.parameters.query("op == '~1' and free").iloc[0]
    assert_allclose(male[["mean", "mean_se"]], row[["est", "se"]].astype(float), rtol=1e-6)
    assert male["mean"] < male["mean_score"] < 0


def test_a_fit_without_its_rows_still_summarises():
    fit = agreeableness()
    bare = replace(fit, problem=replace(fit.problem, _data=None, _responses=None))
    bare.covariance_values = fit.covariance_values
    bare.measures, bare.residuals = fit.measures, fit.residuals
    assert "the rows were not saved" in bare.summary()
    assert repr(bare) == repr(fit)
    assert bare.irt_parameters.equals(fit.irt_parameters)
