"""The `cle-fft` command."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence

from cle_fft import __version__
from cle_fft._cle import prototype
from cle_fft._cli import bench, convolve, deconvolve, demo, doctor, psf, restore
from cle_fft._cli.command import Parser
from cle_fft._cli.messages import tell
from cle_fft._device import libraries

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = parser().parse_args(arguments)
        with _without_cle(), warnings.catch_warnings():
            warnings.simplefilter("default", RuntimeWarning)
            warnings.showwarning = _show_warning
            return options.run(options) or 0
    except Exception as error:
        tell("error", error)
        return 1
    except KeyboardInterrupt as interruption:
        tell("interrupted", "no incomplete output was written.", *interruption.args)
        return _INTERRUPTED


def parser() -> Parser:
    parser = Parser(
        prog="cle-fft", description="Fast deconvolution of microscope images on any OpenCL device."
    )
    parser.add_argument("--version", action="version", version=f"cle-fft {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (restore, deconvolve, convolve, psf, demo, doctor, bench):
        command.register(commands)
    return parser


@contextlib.contextmanager
def _without_cle() -> Iterator[None]:
    owner = libraries.owner
    prototype.bypass()
    try:
        yield
    finally:
        libraries.owner = owner


def _show_warning(message: Warning | str, *_origin: object, **_options: object) -> None:
    tell("warning", message)
