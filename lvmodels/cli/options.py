"""The options that describe a model and its scores."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import lvmodels as lv
from lvmodels.cli.words import by_column, listed
from lvmodels.errors import ModelError

#: For an option that takes one or more words.
SEVERAL = Parameter(consume_multiple=1)


@Parameter(name="*", group="The model", negative="", show_default=False)
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """A model, and how to estimate it.

    Parameters
    ----------
    model
        lavaan syntax such as "agree =~ A1 + A2 + A3", or a file that holds it.
    ordered
        Alone, every item is ordinal or binary; with names such as A1,A2, only those are.
    link
        The link of graded items; probit by default.
    family
        The type of every item (graded, gpcm, threepl or normal), or of some: q1,q2=threepl.
    std_lv
        Fix each factor's variance at 1, instead of its first loading.
    group
        The column that holds each person's group or study.
    reference
        The group that sets the scale; by default the first.
    equal
        What is equal across groups: loadings,intercepts,thresholds by default, or none.
    partial
        Items or parameters that may differ between groups, such as A3 or "A3 | t1".
    estimator
        By default ml, which allows for answers that are missing at random; mlr adds errors
        and tests for numeric items that are not normal.
    weights
        A column of sampling weights.
    cluster
        A column of cluster labels, such as schools.
    """

    model: str
    ordered: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    link: Literal["probit", "logit"] = "probit"
    family: Annotated[list[str] | None, SEVERAL] = None
    std_lv: bool = False
    group: str | None = None
    reference: str | None = None
    equal: Annotated[list[str] | None, SEVERAL] = None
    partial: Annotated[list[str] | None, SEVERAL] = None
    estimator: Literal["ml", "mlr", "wls", "wlsmv"] | None = None
    weights: str | None = None
    cluster: str | None = None

    @property
    def files(self) -> list[Path]:
        """The file that holds the syntax, if one does."""
        is_syntax = "~" in self.model[1:] and not os.path.isfile(self.model)
        return [] if is_syntax else [Path(self.model).expanduser()]

    @property
    def estimation(self) -> dict[str, Any]:
        """The arguments of `fit`."""
        return {"estimator": self.estimator, "weights": self.weights, "cluster": self.cluster}

    def build(self) -> lv.Model:
        """The model."""
        equal = None if self.equal is None else listed(self.equal)
        syntax = self._syntax()
        return lv.Model(
            syntax,
            ordered=self._ordinal_items(),
            link=self.link,
            family=self._families(syntax),
            std_lv=self.std_lv,
            group=self.group,
            reference=self.reference,
            group_equal=[] if equal == ["none"] else equal,
            group_partial=listed(self.partial or ()),
        )

    def _ordinal_items(self) -> list[str] | bool:
        if self.ordered is None:
            return False
        return listed(self.ordered) or True  # without names, the flag means every item

    def _families(self, syntax: str) -> dict[str, str] | None:
        if self.family is None:
            return None
        everywhere, by_item = by_column(self.family)
        if len(everywhere) > 1 or any(len(names) != 1 for names in by_item.values()):
            raise ModelError("--family takes one type for all items, or q1,q2=TYPE for some.")
        families = {item: name for name in everywhere for item in lv.Model(syntax).items}
        return families | {item: name for item, (name,) in by_item.items()}

    def _syntax(self) -> str:
        try:
            return self.files[0].read_text("utf-8-sig") if self.files else self.model
        except OSError:
            raise ModelError(
                f"--model {self.model!r} is neither a file that can be read nor syntax such as "
                '"f =~ x1 + x2 + x3".'
            ) from None
        except UnicodeDecodeError:
            raise ModelError(f"Save the model's file {self.model} as UTF-8 text.") from None


@Parameter(name="*", group="The scores", negative="", show_default=False)
@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """How people are scored.

    Parameters
    ----------
    method
        Posterior mean (eap, the default), posterior mode, maximum likelihood or Warm's.
    prior
        pooled (a fit's default), group (a forest's), fixed, or MEAN,SD.
    within_group
        Score each group of a fit on its own scale, as groups that nothing links require.
    """

    method: Literal["eap", "map", "ml", "wle"] | None = None
    prior: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    within_group: bool = False

    def __post_init__(self) -> None:
        if self.prior is not None and self.method in ("ml", "wle"):
            raise ModelError(f"--method {self.method} uses no prior; leave --prior out.")
        self._prior_or("pooled")  # a mistyped prior is refused before the long work

    def _prior_or(self, default: str) -> str | tuple[float, float]:
        """The prior, as `scores` takes it."""
        if self.prior in (None, "fixed", "group", "pooled"):
            return self.prior or default
        try:
            mean, sd = map(float, str(self.prior).split(","))
        except ValueError:
            raise ModelError(
                f"--prior takes fixed, group, pooled or MEAN,SD such as 0,1, not {self.prior!r}."
            ) from None
        return mean, sd

    @property
    def of_fit(self) -> dict[str, Any]:
        """The arguments of `Fit.scores`."""
        return {
            "method": self.method or "eap",
            "prior": self._prior_or("pooled"),
            "within_group": self.within_group,
        }

    @property
    def of_moderated(self) -> str | tuple[float, float]:
        """The prior of `Moderated.scores`."""
        if self.within_group or self.method not in (None, "eap"):
            raise ModelError(
                "A moderated model's scores are posterior means on one scale; leave --method and "
                "--within-group out."
            )
        return self._prior_or("pooled")

    @property
    def of_forest(self) -> dict[str, Any]:
        """The arguments of `GrownForest.scores`."""
        if self.within_group:
            raise ModelError("A forest has one scale; leave --within-group out.")
        return {"method": self.method, "prior": self._prior_or("group")}

    def after(self, earlier: ScoreOptions) -> ScoreOptions:
        """These options, with an earlier command's for those not given."""
        method = self.method or earlier.method
        uses_no_prior = method in ("ml", "wle") or self.within_group
        return ScoreOptions(
            method=method,
            prior=self.prior or (None if uses_no_prior else earlier.prior),
            within_group=self.within_group or earlier.within_group,
        )


DEFAULT_SCORING = ScoreOptions()
