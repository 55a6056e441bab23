"""Summaries and pages that describe the model as a fit's own do."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lvmodels.fit import Fit
from lvmodels.reporting import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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

    def text(self, facts: pd.Series, tables: Mapping[str, pd.DataFrame | str]) -> str:
        """The facts, the items, and then each table under its title."""
        calibration = self.root.calibration
        sections = {
            "Items": summary.printed(summary.item_table(calibration).reset_index()),
            "Direction": summary.aligned(summary.directions(calibration)),
        } | {
            title: table if isinstance(table, str) else summary.printed(table)
            for title, table in tables.items()
        }
        return summary.document(facts, sections)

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
