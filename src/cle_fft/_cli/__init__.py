"""The `cle-fft` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cle_fft import __version__
from cle_fft._cli import deconvolve, demo, doctor, psf

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="cle-fft", description="Fast deconvolution of microscope images on any OpenCL device."
    )
    parser.add_argument("--version", action="version", version=f"cle-fft {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (deconvolve, psf, demo, doctor):
        command.register(commands)
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", RuntimeWarning)
            warnings.showwarning = _show_warning
            return options.run(options) or 0
    except (ValueError, TypeError, OSError, MemoryError, RuntimeError) as error:
        print(f"cle-fft: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("cle-fft: interrupted.", file=sys.stderr)
        return _INTERRUPTED


def _show_warning(message: Warning | str, *_origin: Any, **_options: Any) -> None:
    print(f"cle-fft: warning: {message}", file=sys.stderr)
