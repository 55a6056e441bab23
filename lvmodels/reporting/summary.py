"""A fit in words and small tables: the pieces, and the text that joins them."""

import textwrap
from collections import Counter

import numpy as np
import pandas as pd

from lvmodels.errors import FitError
from lvmodels.estimation.penalty import with_family_priors
from lvmodels.estimation.solve import LIKELIHOODS
from lvmodels.inference.estimates import Estimates
from lvmodels.inference.irt_parameters import latent_moments
from lvmodels.reporting import regressions
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.priors import Prior

_PRIORS = {
    "fixed": "everyone gets the reference group's distribution",
    "group": "each group keeps its own distribution",
    "pooled": "everyone gets the whole sample's distribution",
}


class Text(str):
    """Text that a console or notebook shows as it would print."""

    def __repr__(self) -> str:
        return str(self)


def summary(fit: Estimates, method: str = "eap", prior: Prior = "pooled") -> Text:
    """Everything below, then the parameter table; see `Fit.summary`."""
    opening = facts(fit, method, prior)
    sections = {}
    if fit.model.structure.has_scale:
        sections["Items"] = printed(item_table(fit.calibration).reset_index())
        sections["Direction"] = aligned(directions(fit.calibration))
    if fit.model.structure.has_scale and fit.problem.codebook.n_groups > 1:
        note = textwrap.fill(group_note(fit, method, prior), 96)
        sections["Groups"] = f"{printed(group_table(fit, method, prior).reset_index())}\n{note}"
    sections["Parameters"] = printed(parameter_table(fit))
    return document(opening, sections)


def headline(fit: Estimates) -> str:
    """A few words that cost no computation."""
    codebook = fit.problem.codebook
    n_outcomes = len(fit.model.structure.outcomes)
    counts = {"item": len(codebook.names) - n_outcomes, "outcome": n_outcomes}
    variables = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    size = f"{variables}, {round(fit.group_sizes.sum()):,} people"
    groups = f" in {counted(codebook.n_groups, 'group')}" if codebook.group else ""
    subject = ", ".join(fit.model.factors) or "a path model"
    return f"{subject} by {estimator_name(fit)}: {size}{groups}. {fit.status}"


def facts(fit: Estimates, method: str = "eap", prior: Prior = "pooled") -> pd.Series:
    """What was done and how well it fits, as a phrase per topic."""
    problem, m = fit.problem, fit.measures
    codebook = problem.codebook
    link = f", {codebook.link} link" if codebook.categories and codebook.is_graded else ""
    phrases = {
        "Estimator": f"{estimator_name(fit)}{link}, {m['npar']:.0f} free parameters",
        "Status": fit.status,
        "Rows": _rows(fit),
    }
    if not codebook.is_graded:
        phrases["Item types"] = _item_types(fit)
    if problem.has_data and problem.data.attrs.get("encoding", "UTF-8") != "UTF-8":
        phrases["Encoding"] = f"the file was read as {problem.data.attrs['encoding']}"
    design = {"weights": problem.weights, "clusters": problem.cluster}
    if any(design.values()):
        named = " and ".join(f"{kind} from {name!r}" for kind, name in design.items() if name)
        phrases["Design"] = f"{named}; standard errors and tests allow for them"
    if codebook.group is not None:
        phrases["Groups"] = _grouping(fit)
    phrases |= regressions.facts(fit.model.structure, problem)
    phrases["Test"] = "none: the model has no degrees of freedom"
    if m["df"] > 0 and fit.why_untested:
        phrases["Test"] = f"none is valid, because {fit.why_untested}"
        if np.isfinite(m["srmr"]):
            phrases["Fit"] = f"SRMR {m['srmr']:.3f}"
    elif m["df"] > 0:
        is_scaled = fit.estimator == "mlr" or (fit.estimator == "ml" and any(design.values()))
        name = f"scaled {m.name}" if is_scaled else m.name
        pvalue = "< .001" if m["pvalue"] < 0.001 else f"= {m['pvalue']:.3f}"
        phrases["Test"] = f"{name} = {m['chisq']:.2f}, df = {m['df']:.0f}, p {pvalue}"
        phrases["Fit"] = "robust " * (fit.estimator == "mlr") + (
            f"RMSEA {m['rmsea']:.3f} (90% interval {m['rmsea_lower']:.3f} to "
            f"{m['rmsea_upper']:.3f}), CFI {m['cfi']:.3f}, TLI {m['tli']:.3f}, SRMR {m['srmr']:.3f}"
        )
    if np.isfinite(m["loglik"]):
        phrases["Log-likelihood"] = f"{m['loglik']:.2f}, AIC {m['aic']:.1f}, BIC {m['bic']:.1f}"
    if undetermined := list(fit.covariance.index[np.isnan(np.diag(fit.covariance))]):
        phrases["Standard errors"] = (
            f"none for {', '.join(undetermined)}: the information is singular there, so the "
            "sample does not determine them"
        )
    if fit.model.structure.has_scale:
        phrases["Scores"] = _scoring(fit, method, prior)
    return pd.Series(phrases, name="fit")


def estimator_name(fit: Estimates) -> str:
    """Such as "marginal ML" or "WLSMV"."""
    if fit.estimator not in LIKELIHOODS:
        return fit.estimator.upper()
    numeric = "robust ML (MLR)" if fit.estimator == "mlr" else "normal-theory ML"
    name = "marginal ML" if fit.problem.codebook.categories else numeric
    return name if fit.problem.penalty is None else f"{name} with priors (posterior mode)"


def item_table(calibration: Calibration) -> pd.DataFrame:
    """By item: how it was typed, its answers from low to high, and how each factor keys it."""
    codebook, signs = calibration.codebook, _signs(calibration)
    rows = {}
    for item in codebook.names:
        categories = codebook.categories.get(item, [])
        keyed = signs.loc[item][signs.loc[item] != 0]
        rows[item] = {
            "type": {0: "numeric", 2: "binary"}.get(len(categories), "ordinal"),
            "answers": " < ".join(map(str, categories)),
            "measures": ", ".join(f + " (reversed)" * (s < 0) for f, s in keyed.items()),
        }
        if not codebook.is_graded:
            rows[item]["family"] = codebook.family(item)
        if any(codebook.unasked):
            pairs = zip(codebook.group_labels, codebook.unasked, strict=True)
            rows[item]["not asked in"] = ", ".join(str(g) for g, names in pairs if item in names)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("item")


def directions(calibration: Calibration) -> pd.Series:
    """By factor, a sentence on which way its score points."""
    sentences = {}
    for factor, signs in _signs(calibration).items():
        ways = (
            f"{word} {', '.join(signs.index[signs == sign])}"
            for word, sign in (("higher", 1), ("lower", -1))
            if (signs == sign).any()
        )
        sentences[factor] = f"A higher score goes with {' and '.join(ways) or 'no item'}."
    return pd.Series(sentences, name="direction")


def group_table(fit: Estimates, method: str = "eap", prior: Prior = "pooled") -> pd.DataFrame:
    """By factor and group: size, latent mean and SD with standard errors, and the mean score.

    Sizes and mean scores are weighted. A fit without rows or scores has no `mean_score`.
    """
    table = latent_moments(fit)
    table.insert(0, "n", np.tile(fit.group_sizes.round().astype(int), len(fit.model.factors)))
    if not fit.problem.has_data or fit.problem.unlinked:
        return table
    sample = fit.problem.sample
    try:
        scores = fit.scores(None, method, prior)[list(fit.model.factors)].to_numpy()
    except FitError:
        return table
    finite = np.ma.fix_invalid(scores[fit.problem.rows], fill_value=0.0)
    means = [np.ma.average(finite[r], 0, sample.weights[r]) for r in sample.group_rows.values()]
    return table.assign(mean_score=np.ma.stack(means).filled(np.nan).T.ravel())


def group_note(fit: Estimates, method: str = "eap", prior: Prior = "pooled") -> str:
    """How to read `group_table`."""
    if fit.problem.unlinked:
        return (
            f"No invariant item links {list(fit.problem.unlinked)} to the reference group, so "
            "their means and scores cannot be compared with it."
        )
    shrunk = method in ("eap", "map") and prior != "group"
    reason = ": a common prior shrinks the differences between mean scores" if shrunk else ""
    return f"Compare groups by their latent means{reason}. Fixed values have an error of 0."


def parameter_table(fit: Estimates, effects: bool = False) -> pd.DataFrame:
    """The parameters, less fixed conventions. Those equal in all groups come first, and once.

    Their `std` is the reference group's. `effects` keeps regressions and definitions, with tests.
    """
    table, layout = fit.parameters, fit.problem.layout
    table = table.assign(tie=pd.Series([row.free for row in layout.table])).fillna({"tie": -1})
    zero_intercept = (table["op"] == "~1") & (table["est"] == 0)
    of_ordinal_item = table["lhs"].isin(fit.model.ordinal_items)
    unit_residual = (table["op"] == "~~") & (table["est"] == 1) & of_ordinal_item
    of_covariate = table["lhs"].isin(fit.problem.codebook.predictors.terms)
    table = table[table["free"] | ~(zero_intercept | unit_residual | of_covariate)]
    table = table[table["op"].isin(["~", ":="])] if effects else table
    errors = ["se", "lower", "upper", "pvalue"] if effects else ["se"]
    same = ["lhs", "op", "rhs", "tie", "est"]
    everywhere = table.groupby(same)["op"].transform("size") == layout.n_groups
    everywhere |= table["op"] == ":="
    shown = pd.DataFrame(
        {
            "parameter": (table["lhs"] + " " + table["op"] + " " + table["rhs"]).str.strip(),
            "group": table["group"].astype(str).mask(everywhere, "all"),
            "label": table["label"],
            "est": table["est"],
            **{name: table[name].where(table["free"]) for name in errors},
            "std": table["std"],
        }
    )
    shown = pd.concat([shown[everywhere & ~table.duplicated(same)], shown[~everywhere]])
    if layout.n_groups == 1:
        del shown["group"]
    if not any(shown["label"]):
        del shown["label"]
    return shown.reset_index(drop=True)


def _signs(calibration: Calibration) -> pd.DataFrame:
    """Items and factors x factors: the sign of each loading, in the first group that has it."""
    signs = np.sign([np.vstack([m.loadings, m.paths]) for m in calibration.groups])
    first = np.take_along_axis(signs, (signs != 0).argmax(axis=0)[None], axis=0)[0]
    factors = list(calibration.factors)
    return pd.DataFrame(first, [*calibration.codebook.names, *factors], factors)


def _item_types(fit: Estimates) -> str:
    """How many items each family has, and the priors on their extra parameters."""
    layout = fit.problem.layout
    counts = Counter(family.title for family in layout.items.families)
    phrases = [", ".join(f"{count} {title}" for title, count in counts.items())]
    if penalty := with_family_priors(layout, fit.problem.penalty):
        extras = [row for row in layout.table if row.is_extra and row.free >= 0]
        phrases += dict.fromkeys(
            f"{row.rhs} has a normal prior with mean {penalty.mean[row.free]:g} and SD "
            f"{penalty.precision[row.free] ** -0.5:g}"
            for row in extras
        )
        phrases += ["the estimates are the posterior mode"] * bool(extras)
    return "; ".join(phrases)


def _grouping(fit: Estimates) -> str:
    codebook, partial = fit.problem.codebook, fit.model.group_partial
    equal = ", ".join(fit.model.equal_across_groups) or "nothing"
    text = (
        f"{codebook.n_groups} by {codebook.group!r}, with reference "
        f"{codebook.group_labels[0]!r}; equal across groups: {equal}"
    )
    if fit.model.group_equal is None:
        partial = (*partial, *fit.model.structure.outcomes)
    return f"{text}; except {', '.join(partial)}" if partial else text


def _rows(fit: Estimates) -> str:
    problem, used = fit.problem, int(fit.measures["n"])
    if not problem.has_data:
        return f"{used:,} used; the rows were not saved"
    text = f"{used:,} of {len(problem.data):,} used"
    if incomplete := int((~problem.sample.observed.all(axis=1)).sum()):
        text += f", {incomplete:,} of them incomplete"
    if lacking := regressions.n_lacking_covariates(problem):
        text += f"; {lacking:,} left out for a missing covariate"
    if left_out := len(problem.data) - used - lacking:
        reason = "no answers or no weight" if problem.weights else "no answers"
        text += f"; {left_out:,} had {reason}"
    return text


def _scoring(fit: Estimates, method: str, prior: Prior) -> str:
    within = bool(fit.problem.unlinked)
    if within:
        text = f"{method.upper()} within each group only, under its own prior"
    elif method in ("ml", "wle"):
        text = f"{method.upper()}, which uses no prior"
    else:
        text = f"{method.upper()} with prior {prior!r}"
        if fit.model.covariates and isinstance(prior, str) and prior == "group":
            text += " (each person gets the distribution at their own covariates)"
        elif fit.problem.codebook.n_groups > 1 and isinstance(prior, str) and prior in _PRIORS:
            text += f" ({_PRIORS[prior]})"
    if not fit.problem.has_data or within:
        return text
    try:
        reliability = fit.reliability(None, method, prior).dropna()
    except FitError:
        return "none, as the estimates are inadmissible"
    return f"{text}; reliability " + ", ".join(f"{f} {r:.2f}" for f, r in reliability.items())


def document(phrases: pd.Series, sections: dict[str, str]) -> Text:
    """The phrases, then each section indented under its title."""
    parts = (f"{title}\n{textwrap.indent(body, '  ')}" for title, body in sections.items())
    return Text("\n\n".join([aligned(phrases), *parts]))


def counted(count: int, noun: str) -> str:
    """Such as "1 tree" or "2 trees"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def aligned(phrases: pd.Series) -> str:
    """Topics on the left, and their phrases wrapped beside them."""
    width = max(map(len, phrases.index)) + 2
    return "\n".join(
        textwrap.fill(text, 96, initial_indent=topic.ljust(width), subsequent_indent=" " * width)
        for topic, text in phrases.items()
    )


def printed(table: pd.DataFrame) -> str:
    """Words to the left and numbers to the right, which pandas cannot mix."""
    columns = []
    for name, column in table.items():
        cells = [name, *map(_cell, column)]
        align = str.rjust if column.dtype.kind in "if" and name != "group" else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:z.3f}"
    return str(value)
