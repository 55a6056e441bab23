"""Omega and alpha against semTools, psych and simulated people."""

import numpy as np
import pytest

import lvmodels as lv
from methods_cases import ABILITIES, R, ordinal, pupils, robust

PEERS = R["omega"]


def close(name):
    return pytest.approx(PEERS[name], rel=0.002)


def test_omega_is_semtools():
    assert dict(robust("complete").omega()) == close("numeric")
    assert dict(ordinal("wlsmv").omega()) == close("ordinal")
    assert dict(ordinal("wlsmv").omega(latent=True)) == close("latent")
    assert dict(ordinal("wlsmv", "; N1 ~~ N2").omega()) == close("covarying")


def test_hierarchical_omega_is_semtools():
    second_order = lv.Model(ABILITIES + "; g =~ visual + textual + speed").fit(pupils())
    assert second_order.omega()["g"] == close("second_order")
    general = "g =~ " + " + ".join(f"x{j}" for j in range(1, 10))
    specific = ABILITIES.split(";", 1)[1] + "; g ~~ 0*textual + 0*speed; textual ~~ 0*speed"
    bifactor = lv.Model(f"{general}; {specific}").fit(pupils())
    assert dict(bifactor.omega()) == close("bifactor")
    errors = bifactor.parameters.query("op == '~~' and lhs.str.startswith('x')")["est"].sum()
    unexplained = errors / pupils().filter(like="x").sum(axis=1).var(ddof=0)
    assert bifactor.omega("total")["g"] == pytest.approx(1 - unexplained, rel=0.005)


def test_a_reversed_item_is_keyed_as_psych_would():
    data, model = lv.datasets.bfi(), lv.Model("A =~ A2 + A3 + A4 + A5 + A1")
    table = model.fit(data).sum_reliability().loc["A"]
    assert (table["alpha"], table["reversed"]) == (close("alpha"), 1)
    assert model.fit(data.assign(A1=7 - data["A1"])).omega()["A"] == pytest.approx(
        table["omega"], 1e-4
    )


@pytest.mark.parametrize("preset", [lv.grm, lv.gpcm])
def test_omega_is_the_share_of_the_sum_that_the_trait_explains(preset):
    items = ["N1", "N2", "N3", "N4"]
    fit = preset(items).fit(lv.datasets.bfi())
    people = fit.simulate(50_000, seed=1, with_factors=True)
    sums, trait = people[items].astype(float).sum(axis=1), people[fit.model.factors[0]]
    explained = np.polynomial.Polynomial.fit(trait, sums, 9)(trait).var() / sums.var()
    assert fit.omega().item() == pytest.approx(explained, abs=0.005)
    assert fit.omega(latent=True).isna().item() == (preset is lv.gpcm)


def test_each_group_has_its_own_even_without_the_rows(tmp_path):
    robust("groups").save(tmp_path / "fit.lvm")
    table = lv.load(tmp_path / "fit.lvm").sum_reliability()
    assert list(table.loc["visual"].index) == ["Grant-White", "Pasteur"]
    assert np.allclose(table["omega"], robust("groups").omega()) and table["alpha"].isna().all()
