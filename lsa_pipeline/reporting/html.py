"""Self-contained HTML pages, rendered from Jinja templates with autoescape."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render_page(package: str, template_name: str, /, **values: object) -> str:
    """Render a template from the directory of `package`, with `values` as its variables.

    The template should extend `page.html`, whose Content Security Policy blocks external resources.
    """
    return _create_environment(package).get_template(template_name).render(values)


@cache
def _create_environment(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package, "."), PackageLoader(__package__, ".")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["format_number"] = lambda value, format_spec=".2f": (
        "–" if value is None else format(value, format_spec)
    )
    return environment
