"""What every way of integrating the factors out provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid
from lvmodels.likelihood.mixture import Design
from lvmodels.spec.matrices import Matrices


@dataclass
class Integral:
    """Some people's log-likelihoods, and their posteriors as sites x people x nodes."""

    loglik: Floats
    shares: Floats

    @classmethod
    def on_one_site(cls, loglik: Floats, shares: Floats) -> Integral:
        """From posteriors as people x nodes."""
        return cls(loglik, shares[None])


class Integrator(ABC):
    """A way to integrate over the factors of one kind of model, at any parameter values."""

    items: Items
    #: The site of each item.
    sites: Ints
    n_sites: int

    @abstractmethod
    def form(self, m: Matrices) -> Form:
        """The standard form; not finite where the matrices imply no distribution."""

    @abstractmethod
    def linearised(self, m: Matrices, directions: Matrices) -> tuple[Form, Floats]:
        """The standard form, and its `flat_moves` along the directions."""

    @abstractmethod
    def grid(self, form: Form, share: float = 1.0, reach: float = 1.0) -> Grid | None:
        """A share of the nodes that resolve any posterior; None if there is no distribution."""

    @abstractmethod
    def integrate(self, design: Design, logp: Floats, form: Form, grid: Grid) -> Integral:
        """Integrate the sums of the rows that the design selects from a table at the nodes."""

    @abstractmethod
    def factor_posterior(
        self, m: Matrices, grid: Grid, integral: Integral
    ) -> tuple[Floats, Floats]:
        """People x factors: the posterior means and variances."""

    def size(self, grid: Grid) -> int:
        """How many numbers one person's integral takes."""
        return self.n_sites * (grid.nodes.shape[1] + 2 * self.n_sites)

    @cached_property
    def column_sites(self) -> Ints:
        """The site of each column of a design."""
        return np.repeat(self.sites, np.where(self.items.ordinal, 1, 3))
