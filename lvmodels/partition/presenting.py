"""Summaries and pages that describe the model as a fit's own do."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lvmodels.fit import Fit
from lvmodels.moderation.bias import Bias
from lvmodels.reporting import bias as of_bias
from lvmodels.reporting import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Text, phrases by topic, or a table.
type Section = str | pd.Series | pd.DataFrame


@dataclass(frozen=True)
class Presenter:
    """Sets a method's findings beside the fit to everyone.

    Templates lie in the `templates` folder of `package`, and may extend those of a fit's report.
    They are also given `model`, `item_table` and `directions`.
    """

    root: Fit
    package: str

    def facts(self) -> pd.Series:
        """A phrase per topic on the estimator, rows, design and groups, and how the model fits."""
        facts = summary.facts(self.root)
        shared = [topic for topic in ("Estimator", "Rows", "Design", "Groups") if topic in facts]
        fit = "; ".join(facts[topic] for topic in ("Test", "Fit") if topic in facts)
        return pd.Series({**facts[shared], "Single model": fit})

    def text(self, opening: pd.Series, sections: Mapping[str, Section]) -> str:
        """The opening phrases, each section under its title, and then the items."""
        calibration = self.root.calibration
        sections = {
            **sections,
            "Items": summary.item_table(calibration).reset_index(),
            "Direction": summary.directions(calibration),
        }
        return summary.document(opening, {title: _text(part) for title, part in sections.items()})

    def bias_in_words(self, bias: Bias) -> tuple[pd.Series, dict[str, str]]:
        """The opening phrases and the sections that a moderated model's summary has on it."""
        return of_bias.findings(bias), of_bias.sections(bias)

    def bias_for_pages(self, bias: Bias, with_plots: bool) -> dict[str, Any]:
        """What the macros of bias.html take."""
        return of_bias.page_parts(bias, with_plots)

    def html(self, template: str, **context: Any) -> str:
        """A fragment for a notebook."""
        from lvmodels.reporting import fit_report, pages

        return pages.render(self.package, template, **fit_report.measurement(self.root), **context)

    def write_page(self, path: str | Path, template: str, **context: Any) -> None:
        """A whole report."""
        from lvmodels.reporting import fit_report, pages

        context |= fit_report.measurement(self.root)
        pages.write_page(path, self.package, template, **context)

    def histograms(self, scores: pd.DataFrame, by: pd.Series) -> Figure:
        """A panel for each factor's scores, with an outline for each value of `by`."""
        from lvmodels.reporting.plots import score_histograms

        return score_histograms(scores[list(self.root.model.factors)], by)


def _text(section: Section) -> str:
    if isinstance(section, pd.Series):
        return summary.aligned(section)
    return section if isinstance(section, str) else summary.printed(section)
