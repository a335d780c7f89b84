"""One HTML file, with its figures inside. The template and pandas escape all text."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 300


class Section(NamedTuple):
    heading: str
    text: Sequence[str] = ()
    figures: Sequence["Figure"] = ()
    table: pd.DataFrame | None = None


def render(title: str, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("vivjax", "report"), autoescape=True, trim_blocks=True)
    environment.filters["png"] = _png
    template = environment.get_template("page.html.jinja")
    return template.render(title=title, sections=sections, most_rows=MOST_ROWS, number="{:.4g}".format)


def _png(figure: "Figure") -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return base64.b64encode(content.getvalue()).decode()
