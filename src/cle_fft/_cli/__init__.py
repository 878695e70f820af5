"""The `cle-fft` command."""

import warnings
from collections.abc import Sequence

from cle_fft import __version__, device
from cle_fft._cli import batch, bench, calibrate, demo, doctor, psf
from cle_fft._cli.command import Parser
from cle_fft._cli.messages import tell

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        flags = vars(parser().parse_args(arguments))
        with device.without_cle(), warnings.catch_warnings():
            warnings.simplefilter("default", RuntimeWarning)
            warnings.showwarning = _show_warning
            return flags.pop("run")(**flags) or 0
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
    for command in (batch, calibrate, psf, demo, doctor, bench):
        command.register(commands)
    return parser


def _show_warning(message: Warning | str, *_origin: object, **_options: object) -> None:
    tell("warning", message)
