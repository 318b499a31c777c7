"""Self-contained HTML pages. Every template extends `base.html`."""

from collections.abc import Mapping
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bellfit.report"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)


def render_page(template: str, context: Mapping[str, Any]) -> bytes:
    """Fill a template. Text is escaped, so users' labels stay text."""
    return _TEMPLATES.get_template(template).render(context).encode()
