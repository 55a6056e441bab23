"""Filling the templates. All text is escaped, and plots are images, so no label can run."""

import re
import warnings
from base64 import b64encode
from datetime import date
from functools import cache
from importlib.metadata import version
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from lvmodels.io.saving.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STATISTICS = {"s_x2", "z", "index", "statistic"}  # whose further digits say nothing
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def render(package: str, template: str, **context: Any) -> str:
    """A template from a package's `templates` folder, which may extend the shared ones."""
    return _environment(package).get_template(template).render(context)


def write_page(path: str | Path, package: str, template: str, **context: Any) -> None:
    """Write a whole report."""
    page = render(package, template, version=version("lvmodels"), today=date.today(), **context)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("lvmodels.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "image": _image}
    return environment


def _cell(value: Any, column: str = "") -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if column == "group" or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int):
        return f"{value:,}"
    if column.startswith("pvalue") and value < 0.001:
        return "< .001"
    return "" if np.isnan(value) else f"{value:z.{1 if column in _STATISTICS else 3}f}"


def _image(figure: Figure) -> str:
    """A data URL. Text stays text, so the browser's fonts supply any letter that ours lack."""
    from matplotlib import rc_context

    drawing = StringIO()
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout not applied")
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    encoded = b64encode(_NOT_IN_XML.sub("", drawing.getvalue()).encode()).decode()
    return f"data:image/svg+xml;base64,{encoded}"
