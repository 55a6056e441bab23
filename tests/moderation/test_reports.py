from dataclasses import replace

import pandas as pd
import pytest

import lvmodels as lv
from lvmodels.reporting import bias


def flowing(text):
    return " ".join(text.split())


def test_the_summary_leads_with_the_answer_and_accounts_for_everyone(moderated, messy):
    text, answered = flowing(moderated.summary()), messy.drop(5)
    assert text.startswith("Bias People of equal trait answer these items differently: q3 along")
    assert "q4 along age" in text and "No bias shows along income" in text
    assert f"{answered['age'].isna().sum()} missing, kept as the level (missing)" in text
    assert "3 in levels of fewer than 5 people" in text


def test_a_loaded_model_reports_without_its_rows(moderated, tmp_path):
    moderated.save(tmp_path / "m.lvm")
    loaded = lv.load(tmp_path / "m.lvm")
    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<img") == 3 and "Pitcairn" not in page
    assert page.index("Gaps between") < page.index("Biased items") < page.index("What moves")
    assert "süd" in loaded._repr_html_()


def test_an_effect_is_drawn_along_its_covariate(moderated):
    ax = moderated.plot_effects("age", "q4").axes[0]
    age, effect = ax.lines[-1].get_data()
    assert ax.get_title() == "q4: location"
    assert effect[age > 60].mean() - effect[age < 40].mean() == pytest.approx(1.5, abs=0.4)
    with pytest.raises(lv.ModelError, match="'height'"):
        moderated.plot_effects("height")


def test_many_levels_are_abridged_and_ambiguity_is_said_in_words(moderated):
    gaps = pd.DataFrame({"factor": "f", "covariate": "country", "level": range(150)})
    gaps = gaps.assign(reference="US", naive=0.0, adjusted=0.0, lower=-1.0, upper=1.0)
    gaps.loc[99, "adjusted"] = 0.5
    many = replace(moderated.bias(), gaps=gaps.assign(ambiguous=gaps.index == 99))
    assert len(bias.main_gaps(many)) == 12 and 99 in bias.main_gaps(many).index
    assert "country (1 of 150 levels)" in bias.findings(many)["Ambiguous"]
    assert "99 against US" in bias.findings(many)["Gaps"]
