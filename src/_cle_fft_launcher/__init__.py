"""The entry point of `cle-fft`.

It lies outside `cle_fft` to be ready for Ctrl-C while that package and its dependencies load.
"""

import gc
import os
import signal


def main() -> int:
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        # An exception would not do: extension modules swallow it, or turn it into an ImportError.
        signal.signal(signal.SIGINT, _leave)
    # Modules last until the end, so searching them for garbage would only slow the start and exit.
    gc.disable()
    from cle_fft import _cli

    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, handler)
    return _cli.main()


def _leave(number: int, _frame: object) -> None:
    os.write(2, b"cle-fft: interrupted: nothing was written.\n")
    os._exit(128 + number)
