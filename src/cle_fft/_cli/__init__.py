"""The `cle-fft` command."""

import argparse
import warnings
from collections.abc import Sequence
from typing import Any

from cle_fft import __version__
from cle_fft._cli import convolve, deconvolve, demo, doctor, psf
from cle_fft._cli.messages import tell
from cle_fft._words import explained

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="cle-fft", description="Fast deconvolution of microscope images on any OpenCL device."
    )
    parser.add_argument("--version", action="version", version=f"cle-fft {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (deconvolve, convolve, psf, demo, doctor):
        command.register(commands)
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", RuntimeWarning)
            warnings.showwarning = _show_warning
            return options.run(options) or 0
    except Exception as error:
        tell("error", explained(error))
        return 1
    except KeyboardInterrupt as interruption:
        tell("interrupted", f"nothing unfinished has an output's name.{interruption}")
        return _INTERRUPTED


def _show_warning(message: Warning | str, *_origin: Any, **_options: Any) -> None:
    tell("warning", message)
