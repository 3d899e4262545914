"""The templates, which escape every value they are given."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from visado.report.words import printable

# Each template is compiled for one run, so optimising it costs more than it saves.
_TEMPLATES = Environment(
    loader=PackageLoader("visado.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,
)


def render(template: str, **values: Any) -> str:
    return printable(_TEMPLATES.get_template(template).render(values))
