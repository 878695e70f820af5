"""Filling the pages' templates, in which all text is escaped."""

from collections.abc import Callable
from pathlib import Path

import jinja2

from cle_fft._io.outputs import appearing_when_complete
from cle_fft._report.pictures import number
from cle_fft._version import __version__
from cle_fft.notes import worded


def write_html(
    path: Path, template: str, name_option: Callable[[str], str] = str, **values: object
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, worded=lambda text: worded(text, name_option))
    text = environment.get_template(template).render(version=__version__, **values)
    with appearing_when_complete(path) as partial:
        # A file's name need not be valid Unicode.
        partial.write_text(text, "utf-8", "backslashreplace")
