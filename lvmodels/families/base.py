"""What an item type has to say. Fits, scores, simulation, sampling and forests follow from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from lvmodels import limits
from lvmodels.arrays import Floats, Ints

#: What a row reads in place of a threshold below the item's first, or above its last.
BELOW, ABOVE = -2, -1
LINK_SD = {"probit": 1.0, "logit": math.pi / math.sqrt(3)}


class Family(ABC):
    """The log-probability of an answer, given the item's linear predictor and its parameters.

    An item's parameters are its thresholds, which are on the predictor's scale, followed by its
    `extras`, which no change of scale moves. The item has a table row for each category.
    """

    title: str
    link = "logit"
    is_ordinal = True
    #: Whether the answer is a latent response cut at increasing thresholds.
    is_cumulative = False
    #: Whether `logp` is concave in the predictor. If not, scoring looks for further maxima.
    is_log_concave = False
    most_categories = limits.CATEGORIES
    #: Each extra parameter's name, and the mean and SD of its default normal prior.
    extras: Mapping[str, tuple[float, float]] = {}

    @abstractmethod
    def logp(self, predictor: Any, answer: Any, *parameters: Any) -> Any:
        """One answer's log-probability, as a PyTensor graph of scalars.

        It gets the parameters that `reads` selects. If the family's other items read more, the rest
        are thresholds too high to be reached.
        """

    @abstractmethod
    def most_information(self, n_categories: int) -> float:
        """About the most that `logp` curves in the predictor, which spaces the grid's nodes."""

    @abstractmethod
    def start(self, shares: Floats, correlations: Floats) -> tuple[Floats, Floats]:
        """Rough slopes and thresholds on a standard normal trait.

        `shares` is items x categories, padded with zeros. `correlations` are those of the category
        numbers with the trait, and positive.
        """

    def reads(self, n_categories: int) -> Ints:
        """A line per table row: which of the item's parameters `logp` gets.

        By default it gets all, the extras first, as items can have different numbers of thresholds.
        """
        places = np.arange(n_categories - 1 + len(self.extras))
        return np.tile(np.roll(places, len(self.extras)), (n_categories, 1))

    def readable(self, extras: Floats) -> dict[str, float]:
        """One item's extra parameters, as `Fit.irt_parameters` names and shows them."""
        return dict(zip(self.extras, extras, strict=False))

    @property
    def if_binary(self) -> str:
        """The model that it is for a binary item, which other families may be too."""
        return self.title

    @property
    def has_normal_residual(self) -> bool:
        """Whether residuals can covary, and least squares applies."""
        return self.link == "probit" and self.is_cumulative


def category_moments(shares: Floats) -> tuple[Floats, Floats]:
    """The mean and SD of each item's category numbers."""
    numbers = np.arange(shares.shape[1])
    mean = shares @ numbers
    return mean, np.sqrt(shares @ numbers**2 - mean**2)
