"""What a moderated forest says first, in words: whether it helped, and which scores to use."""

import pandas as pd

_CLEARLY = 2  # standard errors

PRIORS = (
    "To compare groups, use the scores under each person's own prior, which is that of people like "
    "them: a common one shrinks every gap. To judge individuals, use those under the common prior, "
    "where belonging to a group with a high or low mean earns nothing."
)


def did_it_help(held_out: pd.DataFrame) -> str:
    """`GrownForest.held_out` as an answer."""
    if held_out.empty:
        return "There are too few people to hold some out and tell."
    (gain, se, n), (extra, extra_se, _) = held_out.loc[["one model", "moderated"]].to_numpy()
    verdict = "Yes" if gain > _CLEARLY * se else "No" if gain <= 0 else "Not clearly"
    text = (
        f"{verdict}. For {n:,.0f} people held out of a refit, knowing the covariates changes the "
        f"log-likelihood by {gain:+z.3f} a person (SE {se:.3f}) against one model. "
    )
    if not extra_se:
        return text + "That refit found no interaction, so the forest is the moderated model."
    size = "a clear gain" if extra > 0 else "a loss"
    size = size if abs(extra) > _CLEARLY * extra_se else "no clear gain"
    return text + (
        f"Against the moderated model, whose effects only add up, it is {extra:+z.3f} (SE "
        f"{extra_se:.3f}): interactions bring {size}."
    )
