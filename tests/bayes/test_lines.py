"""Personal item parameters, read from curves that everyone shares."""

import numpy as np
import pytest

import lvmodels as lv
from lvmodels.bayes.effects import Effects
from lvmodels.bayes.traits import PersonalIntegral
from lvmodels.likelihood.posterior import integrated


@pytest.mark.parametrize("family", ["graded", "grm", "gpcm"])
def test_interpolation_keeps_each_persons_likelihood_however_far_their_items_move(family, bfi):
    fit = lv.Model("f =~ A2 + A3 + A5 + A1", family=family, std_lv=True).fit(bfi[:300])
    m, sample, rng = fit.calibration.groups[0], fit.problem.sample, np.random.default_rng(1)
    shifts, slopes = rng.normal(0, 2, (20, 4)), rng.normal(1, 1, (20, 4))
    effects = Effects(person_item_shift=shifts, person_item_slope=slopes)
    loglik = PersonalIntegral(sample.items, m, effects, sample.values[:20]).integral.loglik
    for i in range(20):
        theirs = m._replace(intercepts=shifts[i], loadings=m.loadings * slopes[i, :, None])
        alone = integrated(sample.items, theirs, sample.values[[i]]).loglik[0]
        assert loglik[i] == pytest.approx(alone, abs=2e-4)
