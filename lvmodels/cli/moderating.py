"""`lvmodels fit --moderate`, and the scores that a moderated model's files hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from lvmodels.cli.options import SEVERAL, ModelOptions, ScoreOptions
from lvmodels.cli.outputs import Outputs
from lvmodels.cli.reading import FileOptions
from lvmodels.cli.words import listed
from lvmodels.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd

FILES = ["scores.csv", "gaps.csv", "bias.csv", "effects.csv", "report.html", "moderated.lvm"]


@Parameter(name="*", group="Moderation", negative="", show_default=False)
@dataclass(frozen=True, kw_only=True)
class ModerationOptions:
    """Whether covariates may move the model.

    Parameters
    ----------
    moderate
        Columns such as age,sex,country, along which to find biased items and allow for them.
    anchors
        Items that you trust to work alike for everyone. None are needed.
    """

    moderate: Annotated[list[str] | None, SEVERAL] = None
    anchors: Annotated[list[str] | None, SEVERAL] = None

    def __post_init__(self) -> None:
        if self.anchors is not None and self.moderate is None:
            raise ModelError("--anchors needs --moderate.")


NO_MODERATION = ModerationOptions()


def moderate(
    data: pd.DataFrame, outputs: Outputs, modelling: ModelOptions, moderating: ModerationOptions,
    scoring: ScoreOptions, reading: FileOptions, include_data: bool,
) -> None:  # fmt: skip
    """Fit the moderated model, and write its `FILES`."""
    model, prior = modelling.build(), scoring.of_moderated
    if modelling.estimator not in (None, "ml"):
        raise ModelError("--moderate estimates by plain ML; leave --estimator out.")
    covariates, anchors = listed(moderating.moderate or ()), listed(moderating.anchors or ())
    with outputs.keeping_a_failed_fit():
        moderated = model.moderate(
            data, covariates, modelling.weights, modelling.cluster, anchors=anchors
        )
    with outputs.drafts() as drafts:
        scores = both_scores(partial(moderated.scores, data), moderated.single.model.factors, prior)
        drafts.scores(scores, data, reading.id)
        drafts.table("gaps.csv", moderated.bias().gaps)
        drafts.table("bias.csv", moderated.bias().items)
        drafts.table("effects.csv", moderated.effects)
        moderated.report(drafts["report.html"])
        moderated.save(drafts["moderated.lvm"], include_data)
        drafts.remember("moderated.lvm", reading, scoring.after(ScoreOptions(prior="pooled")))
    priors = f"Scores use the prior {prior!r}, and {_other(prior)!r} in the columns so named."
    print(f"{moderated.summary()}\n\n{priors}\n{outputs}")
    outputs.require_convergence(moderated)


def both_scores(
    scores: Callable[..., pd.DataFrame], factors: Sequence[str], prior: str | tuple[float, float]
) -> pd.DataFrame:
    """Scores under a common prior and under each person's own; those under `prior` come first."""
    first, second = scores(prior=prior), scores(prior=_other(prior))
    names = {f"{f}_{_other(prior)}{end}": f + end for f in factors for end in ("", "_se")}
    added = {new: second[name].to_numpy() for new, name in names.items() if new not in first}
    return first.assign(**added)


def _other(prior: str | tuple[float, float]) -> str:
    return "pooled" if prior == "group" else "group"
