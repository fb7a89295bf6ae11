"""The reports' HTML, made from Jinja2 templates."""

from collections.abc import Callable, Mapping


def render(
    package: str, template: str, filters: Mapping[str, Callable[..., object]], **values: object
) -> str:
    """Fill in a template that lies in a package's folder. Every value is escaped as text."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters)
    return environment.get_template(template).render(values)
