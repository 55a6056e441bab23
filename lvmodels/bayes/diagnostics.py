"""What the prior does to posterior scores, as tables with plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from lvmodels.bayes.draws import AtDraw
from lvmodels.errors import ModelError
from lvmodels.inference.consistency import Consistency, consistency
from lvmodels.scoring.calibration import Calibration, reliability
from lvmodels.scoring.people import group_names
from lvmodels.scoring.priors import Prior

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Shrinkage:
    """`people` has a row per person and factor.

    Its columns are member_of (the group), score and sd; reliability, the share of the prior's
    variance that the answers remove; and shrinkage, the score less Warm's prior-free estimate.
    """

    people: pd.DataFrame

    @classmethod
    def of(
        cls, calibration: AtDraw, data: pd.DataFrame, scores: xr.Dataset, prior: Prior,
        within_group: bool,
    ) -> Shrinkage:  # fmt: skip
        """Compare posterior scores with their prior and with no prior."""
        shared = calibration.shared_prior(prior, within_group)
        values, group = calibration.encode(data, own_priors=shared is None)
        variances = calibration.prior_variances(group, shared)
        unshrunk = calibration.score_values(values, group, "wle", None)[0]
        columns = {
            "score": scores["score"],
            "sd": scores["sd"],
            "reliability": 1 - scores["sd"] ** 2 / variances,
            "shrinkage": scores["score"] - unshrunk,
        }
        return cls(_by_person(calibration, data, columns))

    def summary(self) -> pd.DataFrame:
        """By factor and group: people scored, empirical reliability, and typical errors."""

        def describe(people: pd.DataFrame) -> dict[str, float]:
            return {
                "n": int(people["score"].count()),
                "reliability": reliability(people["score"], people["sd"], "eap"),
                "mean_sd": people["sd"].mean(),
                "mean_shrinkage": people["shrinkage"].mean(),
                "mean_abs_shrinkage": people["shrinkage"].abs().mean(),
            }

        parts = self.people.groupby(["factor", "member_of"], observed=True)
        table = pd.DataFrame.from_dict({key: describe(part) for key, part in parts}, "index")
        return table.rename_axis(["factor", "group"])

    def plot(self, factor: str | None = None) -> Figure:
        """Each person's reliability and shrinkage against their score."""
        from lvmodels.bayes.plots import against_score

        labels = {"reliability": "Reliability", "shrinkage": "Score less Warm's estimate"}
        return against_score(self.people, factor, "score", labels, sharey=False)

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3f}".format)


@dataclass(frozen=True, repr=False, eq=False)
class PriorSensitivity:
    """`people` has a row per person and factor: member_of, and the score under each prior."""

    people: pd.DataFrame

    @classmethod
    def of(
        cls, calibration: Calibration, data: pd.DataFrame, scores: Mapping[str, xr.DataArray]
    ) -> PriorSensitivity:
        """Put the scores under several priors side by side."""
        if len(scores) < 2:
            raise ModelError("priors must name at least two priors to compare.")
        return cls(_by_person(calibration, data, scores))

    @property
    def moves(self) -> pd.DataFrame:
        """Each score under the later priors, less that under the first."""
        scores = self.people.iloc[:, 1:]
        return scores.iloc[:, 1:].sub(scores.iloc[:, 0], axis=0)

    def summary(self) -> pd.DataFrame:
        """By factor, prior and group: the mean move, the mean distance and the largest."""
        moves = self.moves.set_index(self.people["member_of"].rename("group"), append=True)
        long = moves.droplevel("person").rename_axis(columns="prior").stack()
        by = ["factor", "prior", "group"]
        signed, size = long.groupby(by, observed=True), long.abs().groupby(by, observed=True)
        return pd.DataFrame(
            {"mean_move": signed.mean(), "mean_abs_move": size.mean(), "max_abs_move": size.max()}
        )

    def plot(self, factor: str | None = None) -> Figure:
        """A panel for each later prior: how far it moves each score."""
        from lvmodels.bayes.plots import against_score

        first = self.people.columns[1]
        moves = self.moves.add_prefix("Move under the prior: ")
        people = pd.concat([self.people[["member_of", first]], moves], axis=1)
        return against_score(people, factor, first, {name: name for name in moves}, sharey=True)

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3f}".format)


@dataclass(frozen=True, repr=False, eq=False)
class PosteriorConsistency(Consistency):
    """`Consistency` of the posterior mean scores; `by_draw` holds each draw's own summary."""

    by_draw: pd.DataFrame

    @classmethod
    def of(
        cls, calibrations: Sequence[Calibration], data: pd.DataFrame, priors: Sequence[Prior]
    ) -> PosteriorConsistency:
        """Repeat the analysis at each draw."""
        total, summaries = 0.0, {}
        for d, calibration in enumerate(calibrations):
            at_draw = consistency(calibration, data, priors)
            total, summaries[d] = total + at_draw.scores.to_numpy(), at_draw.summary()
        mean = at_draw.scores.copy(data=total / len(calibrations))
        return cls(mean, at_draw.answers, pd.concat(summaries, names=["draw"]))

    def summary(self) -> pd.DataFrame:
        """`Consistency.summary`, with 90% intervals over the draws."""
        table = super().summary()
        for name in ("mean_spread", "max_spread"):
            draws = self.by_draw[name].groupby(["factor", "prior"])
            for end, share in (("upper", 0.95), ("lower", 0.05)):
                table.insert(
                    table.columns.get_loc(name) + 1, f"{name}_{end}", draws.quantile(share)
                )
        return table


def _by_person(
    calibration: Calibration, data: pd.DataFrame, columns: Mapping[str, xr.DataArray]
) -> pd.DataFrame:
    factors = list(calibration.factors)
    index = pd.MultiIndex.from_product(
        [data.index.to_flat_index(), factors], names=["person", "factor"]
    )
    flat = {name: column.to_numpy().ravel() for name, column in columns.items()}
    member_of = group_names(calibration, data).repeat(len(factors))
    return pd.DataFrame({"member_of": member_of, **flat}, index)
