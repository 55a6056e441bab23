"""The user's tensors, checked against the data and entered in the model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.tensor.subtensor import AdvancedSubtensor

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes.effects import Effects
from lvmodels.bayes.free import person_labels
from lvmodels.bayes.workspace import Workspace
from lvmodels.errors import ModelError, require_choice
from lvmodels.problem import Problem


class Tensors:
    """Checks tensors that are to enter the model of a problem's `rows`."""

    def __init__(self, space: Workspace, problem: Problem, rows: Ints) -> None:
        self.space, self.problem, self.rows, self.index = space, problem, rows, problem.data.index

    def effects(self, trait_mean: Any, trait_sd: Any, item_shift: Any, item_slope: Any) -> Effects:
        """Each is kept with the draws, where `Posterior` finds it."""
        factors, effects = self.problem.layout.factors, {}
        for option, given, neutral in (("trait_mean", trait_mean, 0), ("trait_sd", trait_sd, 1)):
            if given is not None:
                tensor = self._by_person(option, given, factors, neutral)
                effects[f"person_{option}"] = self._kept(
                    "person", option, tensor, "factor", factors
                )
        items = self.problem.layout.items.names
        for option, given, neutral in (
            ("item_shift", item_shift, 0),
            ("item_slope", item_slope, 1),
        ):
            if given is not None:
                level, tensor = self._by_item(option, given, neutral)
                effects[f"{level}_{option}"] = self._kept(level, option, tensor, "item", items)
        return Effects(**effects)

    def checked(self, what: str, given: Any, shapes: Mapping[tuple[int, ...], str]) -> Any:
        """A tensor that has one of the described shapes, which it then knows, and finite values."""
        self.space.structure = None
        try:
            labelled = isinstance(given, pd.Series | pd.DataFrame | xr.DataArray)
            tensor = given.to_numpy().astype(float) if labelled else given
            tensor = pt.as_tensor(tensor, allow_xtensor_conversion=True).astype("float64")
        except TypeError, ValueError, NotImplementedError:
            raise ModelError(f"{what} must be numbers or a tensor, not {given!r:.60}.") from None
        start = self._at_start(what, tensor)
        if start.shape not in shapes:
            wanted = " or ".join(f"{shape} for {meaning}" for shape, meaning in shapes.items())
            raise ModelError(f"{what} has the shape {start.shape}, but needs {wanted}.")
        is_personal = start.shape[:1] == self.index.shape
        if is_personal:
            self._refuse_other_people(what, given, tensor, start.shape)
        if not np.isfinite(start).all():
            row = np.argwhere(~np.isfinite(np.atleast_1d(start)))[0, 0]
            raise ModelError(
                f"{what} is missing or infinite{f' in row {self.index[row]}' * is_personal}. Fill "
                "in or model a missing covariate, or drop its row from the data."
            )
        if what.startswith("trait_sd") and not (start > 0).all():
            raise ModelError(
                f"{what} must be positive. Model its logarithm, and pass pt.exp of it."
            )
        return pt.specify_shape(tensor, start.shape)

    def _by_person(self, option: str, given: Any, columns: Sequence[str], neutral: int) -> Any:
        """Rows of the data x columns, from a whole matrix or a dict of some columns."""
        n, k = len(self.index), len(columns)
        column_shapes = {(n,): "the data's rows", (): "everyone"}
        if isinstance(given, pd.DataFrame):
            given = dict(given.items())
        if not isinstance(given, Mapping):
            shapes = {(n, k): f"the data's rows by {list(columns)}"}
            tensor = self.checked(option, given, shapes | (column_shapes if k == 1 else {}))
            return tensor if tensor.ndim == 2 else pt.broadcast_to(tensor, (n,))[:, None]
        for name in given:
            require_choice(f"Each key of {option}", name, columns)
        parts = [
            self.checked(f"{option}[{name!r}]", given[name], column_shapes)
            if name in given
            else np.float64(neutral)
            for name in columns
        ]
        return pt.stack([pt.broadcast_to(part, (n,)) for part in parts], axis=1)

    def _by_item(self, option: str, given: Any, neutral: int) -> tuple[str, Any]:
        """Whether the tensor is by person or by group, and those x items."""
        layout, n = self.problem.layout, len(self.index)
        names, n_groups = layout.items.names, layout.n_groups
        if isinstance(given, Mapping | pd.DataFrame):
            return "person", self._by_person(option, given, names, neutral)
        if isinstance(given, pd.Series) and set(given.index) == set(names):
            given = given[list(names)]
        shapes: dict[tuple[int, ...], str] = {(len(names),): "the items"}
        if n_groups > 1:
            shapes[n_groups, len(names)] = "groups by items"
        tensor = self.checked(option, given, shapes | {(n, len(names)): "the data's rows by items"})
        if tensor.type.shape == (n, len(names)):
            return "person", tensor
        return "group", pt.broadcast_to(tensor, (n_groups, len(names)))

    def _kept(self, level: str, option: str, tensor: Any, axis: str, labels: Sequence[str]) -> Any:
        space, rows = self.space, self.space.name("person")
        if level == "group":
            rows = space.dimension("item_group", self.problem.codebook.group_labels or ["all"])
        elif len(self.rows) < len(self.index):
            tensor = tensor[self.rows]
        dims = rows, space.dimension(axis, labels)
        return pm.Deterministic(f"{level}_{option}", tensor, dims=dims)

    def _at_start(self, what: str, tensor: Any) -> Floats:
        """The value where the sampler would start, which even a flat prior has."""
        model = self.space.model.root
        with pytensor.config.change_flags(mode="FAST_COMPILE"), np.errstate(all="ignore"):
            (of_values,) = model.replace_rvs_by_values([tensor])
            used = [value for value in model.value_vars if value in set(ancestors([of_values]))]
            start = model.initial_point(0) if used else {}
            try:
                return np.asarray(of_values.eval({value: start[value.name] for value in used}))
            except (ValueError, IndexError) as error:
                reason = str(error).splitlines()[0]
                raise ModelError(
                    f"{what} cannot be computed: {reason} The data have {self.index.shape} rows."
                ) from None

    def _refuse_other_people(self, what: str, given: Any, tensor: Any, shape: Any) -> None:
        """Where the tensor says whom it is about: by an index, or by a dimension of people."""
        model, labels = self.space.model.root, []
        if isinstance(given, pd.Series | pd.DataFrame):
            labels.append(given.index)
        elif isinstance(given, xr.DataArray):
            labels += [given.indexes[dim] for dim in given.dims[:1] if dim in given.indexes]
        every = list(ancestors([tensor]))
        reordered = [v for v in every if v.owner and isinstance(v.owner.op, AdvancedSubtensor)]
        for variable in ancestors([tensor], blockers=reordered):
            dim = str((model.named_vars_to_dims.get(variable.name) or [""])[0])
            if dim.split("::")[-1] == "person" and len(model.coords[dim] or ()) == shape[0]:
                labels.append(model.coords[dim])
        for theirs in labels:
            if list(theirs) not in (list(self.index), list(person_labels(self.problem.data))):
                raise ModelError(
                    f"{what}, of shape {shape}, is on other people than the data's "
                    f"{self.index.shape} rows, or in another order: its labels begin "
                    f"{list(theirs[:3])}, and the data's {list(self.index[:3])}."
                )
