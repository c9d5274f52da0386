"""Jinja templates with autoescape, and figures as images inside the page."""

import base64
from typing import Any

import jinja2
from matplotlib.figure import Figure

from hmm_sched_experiments.formatting import loss_format
from hmm_sched_experiments.plots.canvas import image_bytes


def render_page(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("hmm_sched_experiments.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"image": _image, "loss_format": loss_format}
    return environment.get_template(template).render(**values)


def _image(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(image_bytes(figure, dpi=110)).decode()
