"""HTML reports and notebook displays."""

from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import lvmodels as lv
from forest import LVForest

HOSTILE = '<script>alert(1)</script>"><img src=x> $\\bad$ {{7*7}} 東京\x01'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def plots(self):
        images = (link.split(",")[1] for link in self.links if link.startswith("data:image/svg"))
        return [ElementTree.fromstring(b64decode(image)) for image in images]


@pytest.fixture
def report(tmp_path):
    def read(result):
        result.report(tmp_path / "report.html")
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return read


def test_a_fits_report_gives_its_fit_and_the_items_that_differ(survey, model, report):
    fit = model.replace(group="region").fit(survey)
    page = report(fit)
    assert f"RMSEA {fit.measures['rmsea']:.3f}" in page.text
    assert "same trait answer q3 differently" in page.text
    assert "899 of 900 used" in page.text
    assert len(page.plots) == 3


def test_a_fits_report_tests_its_regressions_and_definitions(survey, report):
    fit = lv.Model("f =~ q1 + q2 + q3 + q4; f ~ b*age; decade := 10*b").fit(survey)
    section = report(fit).text.partition("Regressions")[2].partition("95% interval")[0]
    for row in fit.parameters.query("op in ['~', ':=']").itertuples():
        assert f"{row.lhs} {row.op} {row.rhs}" in section
        assert f"{row.lower:z.3f}{row.upper:z.3f}" in section
    assert "=~" not in section


def test_a_forests_report_gives_its_subgroups_and_who_was_scored(survey, model, report):
    grown = LVForest(model, ["age", "region"], n_trees=5, seed=1, min_leaf=120).fit(survey)
    page = report(grown)
    assert len(grown.subgroups)
    assert all(rule in page.text for rule in grown.subgroups["rule"])
    assert f"{(grown.scores()['basis'] == 'relevant').sum()} people in a relevant" in page.text
    assert grown.link.describe()[0] in page.text
    titles = [
        "Gaps between groups",
        "Biased items",
        "Did this help?",
        "Subgroups",
        "To compare groups",
    ]
    assert sorted(titles, key=page.text.index) == titles
    assert len(page.plots) == 4


def test_a_forest_without_relevant_subgroups_says_so(survey, model, report):
    grown = LVForest.published(model, ["age", "region"], n_trees=1, min_leaf=800).fit(survey)
    assert "No subgroup passed" in report(grown).text
    assert "No subgroup passed" in Page(grown._repr_html_()).text


def test_an_inadmissible_fit_is_reported_as_such(report):
    data = lv.datasets.bfi()[:300]
    data = data.assign(A1=data["A2"] + data["A3"] + np.arange(300) % 2 / 3)
    with pytest.warns(lv.FitWarning):
        fit = lv.Model("f =~ A1 + A2 + A3").fit(data)
    assert "Do not rely on these estimates" in report(fit).text


@pytest.mark.filterwarnings("error")
def test_labels_stay_text_and_nothing_is_fetched(survey, model, report):
    data = survey.replace({"region": {"east": HOSTILE}}).rename(columns={"region": "<b>where"})
    fit = model.replace(group="<b>where").fit(data)
    grown = LVForest(model, ["<b>where"], n_trees=2, seed=1).fit(data)
    for result in (fit, grown):
        whole = report(result)
        for page in (whole, Page(result._repr_html_())):
            assert HOSTILE in page.text
            assert "<b>where" in page.text
            assert "script" not in page.tags
            assert all(link.startswith(("#", "data:image/svg")) for link in page.links)
        assert any("<script>" in "".join(plot.itertext()) for plot in whole.plots)
