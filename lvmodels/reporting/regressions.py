"""What a summary says of a model's covariates and outcomes."""

from lvmodels.problem import Problem
from lvmodels.spec.structure import Structure


def facts(structure: Structure, problem: Problem) -> dict[str, str]:
    """A phrase for each that the model has."""
    phrases, codebook = {}, problem.codebook
    if structure.covariates:
        references = {name: levels[0] for name, levels in codebook.predictors.levels.items()}
        named = ", ".join(
            f"{name} (levels against {references[name]!r})" if name in references else name
            for name in structure.covariates
        )
        phrases["Covariates"] = (
            f"{named}. The model is conditional on them, so rows with a missing covariate are left "
            "out of the fit"
        )
    if structure.outcomes:
        named = ", ".join(
            f"{name} (ordinal)" if name in codebook.categories else name
            for name in structure.outcomes
        )
        phrases["Outcomes"] = named + "; they enter no score" * structure.has_scale
    return phrases


def n_lacking_covariates(problem: Problem) -> int:
    """How many rows only a missing covariate kept out of the fit."""
    people = problem.responses
    return int((people.observed.any(axis=1) & (people.weights > 0) & ~people.usable).sum())
