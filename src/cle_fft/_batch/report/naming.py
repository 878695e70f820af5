"""Which reports are pages, and when one may be written."""

from collections.abc import Iterable
from pathlib import Path

from cle_fft._io.outputs import check_output

_PAGES = (".html", ".htm")
_PICTURES = (".png", ".jpg", ".pdf", ".svg")
# As in page.html.
_SIGNATURE = b'<meta name="generator" content="cle-fft '


def check_report_name(path: Path) -> None:
    if path.suffix.lower() not in (*_PAGES, *_PICTURES):
        raise ValueError(
            f"{path} is no picture's name, nor a page's. End it in .html for the full report, or "
            "in .png, .jpg, .pdf or .svg."
        )


def is_page(path: Path) -> bool:
    return path.suffix.lower() in _PAGES


def check_page(path: Path, inputs: Iterable[Path], *, overwrite: bool, resume: bool) -> None:
    """Raise before any work is done. A resumed batch brings its own page up to date."""
    if resume and path.is_file():
        with path.open("rb") as file:
            overwrite |= _SIGNATURE in file.read(512)
    check_output(path, inputs, overwrite=overwrite)
