"""A moderated model as text, as a report and in a notebook. Each leads with the answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.inference.estimates import Estimates
from lvmodels.moderation.analysis import Moderation
from lvmodels.moderation.basis import FEWEST, MISSING, Term
from lvmodels.reporting import bias, summary

_PACKAGE = "lvmodels.reporting"
_MOST_EFFECTS, _MOST_PANELS = 6, 15  # rows by covariate, and plots in all


@dataclass(frozen=True)
class ModeratedReport:
    """What is said of a moderated model, and of the single model that it grew from."""

    single: Estimates
    moderation: Moderation

    @property
    def status(self) -> str:
        """Convergence in words."""
        converged = self.moderation.converged
        return f"The moderated model {'converged' if converged else 'did not converge'}."

    @property
    def headline(self) -> str:
        """A few words that cost no computation."""
        model, names = self.single.model, self.moderation.calibration.basis.names
        return (
            f"{', '.join(model.factors)} along {', '.join(names)}: "
            f"{summary.counted(len(model.items), 'item')}, {self._n:,} people. {self.status}"
        )

    def text(self) -> summary.Text:
        """The summary."""
        moderation, calibration = self.moderation, self.single.calibration
        sections = bias.sections(moderation.bias) | {
            "Covariates": summary.aligned(self._covariates()),
            "Effects": bias.abridged(self._main_effects(), len(moderation.effects), "effects"),
            "Model": summary.aligned(self._facts()),
            "Items": summary.printed(summary.item_table(calibration).reset_index()),
            "Direction": summary.aligned(summary.directions(calibration)),
        }
        caution = {} if moderation.converged else {"Status": self.status}
        opening = pd.Series(caution | bias.findings(moderation.bias).to_dict())
        return summary.document(opening, sections)

    def display(self) -> str:
        """The summary as HTML for a notebook."""
        from lvmodels.reporting.pages import render

        return render(_PACKAGE, "moderated_display.html", **self._context(with_plots=False))

    def write(self, path: str | Path) -> None:
        """The report."""
        from lvmodels.reporting.effect_plots import plot_effects
        from lvmodels.reporting.pages import write_page

        panels = self._clearest().drop_duplicates(["covariate", "subject", "parameter"])
        turns = panels.groupby("covariate").cumcount().sort_values(kind="stable")
        panels = panels.loc[turns.index[:_MOST_PANELS].sort_values()]
        calibration = self.moderation.calibration
        plots = {"effects": plot_effects(calibration, panels)} if len(panels) else {}
        write_page(path, _PACKAGE, "moderated.html", **self._context(with_plots=True), plots=plots)

    @property
    def _n(self) -> int:
        return int(self.single.measures["n"])

    def _context(self, with_plots: bool) -> dict[str, Any]:
        from lvmodels.reporting.fit_report import measurement

        return measurement(self.single) | {
            "headline": self.headline,
            "caution": "" if self.moderation.converged else self.status,
            "bias": bias.page_parts(self.moderation.bias, with_plots),
            "covariates": self._covariates(),
            "facts": self._facts(),
            "main_effects": self._main_effects(),
            "effects": bias.in_words(self.moderation.effects),
        }

    def _clearest(self) -> pd.DataFrame:
        """The effects, those furthest from 0 in their own intervals first."""
        effects = self.moderation.effects
        clarity = effects["effect"].abs() / (effects["upper"] - effects["lower"])
        return effects.loc[clarity.sort_values(ascending=False).index]

    def _main_effects(self) -> pd.DataFrame:
        return bias.in_words(self._clearest().groupby("covariate").head(_MOST_EFFECTS).sort_index())

    def _covariates(self) -> pd.Series:
        terms = self.moderation.calibration.basis.terms
        return pd.Series({term.covariate.name: _treatment(term) for term in terms})

    def _facts(self) -> pd.Series:
        facts = summary.facts(self.single)
        shared = [topic for topic in ("Rows", "Item types", "Design", "Groups") if topic in facts]
        gain = (self.moderation.loglik - self.single.measures["loglik"]) / self._n
        of_single = (facts[topic] for topic in ("Estimator", "Test", "Fit") if topic in facts)
        phrases = {
            "Status": self.status,
            **facts[shared],
            "Single model": "; ".join(of_single),
            "Log-likelihood": (
                f"{self.moderation.loglik:.2f}, which is {gain:.3f} a person above the single "
                "model's on the fitted rows"
            ),
        }
        subjects = {direction.subject for direction in self.moderation.calibration.directions.each}
        if anchors := [item for item in self.single.model.items if item not in subjects]:
            phrases["Anchors"] = ", ".join(anchors)
        return pd.Series(phrases)


def _treatment(term: Term) -> str:
    """How a covariate entered the model, and what became of people without a usual value."""
    kind, n_levels = term.covariate.kind, len(term.covariate.labels)
    if kind == "nominal":
        phrases = [summary.counted(n_levels, "level") + ", partly pooled" * (n_levels > 2)]
    else:
        what = {"numeric": "a number", "date": "a date", "ordinal": "ordered levels"}[kind]
        phrases = [
            f"{what}, " + ("smooth in the ranks" if len(term.knots) > 2 else "as two values")
        ]
    if term.n_rare:
        phrases.append(
            f"{term.n_rare:,} in levels of fewer than {FEWEST} people, who get the average, as new "
            "levels do"
        )
    if term.n_missing:
        has_level = np.isnan(term.levels).any()
        fate = f"kept as the level {MISSING}" if has_level else "kept, and given the average"
        phrases.append(f"{term.n_missing:,} missing, {fate}")
    return "; ".join(phrases)
