"""Refusing to work in a process that was forked after OpenCL had started.

A driver's threads do not survive `fork`, so the child's first wait would last for ever.
"""

import os
from collections.abc import Callable

_signs_of_use: list[Callable[[], bool]] = []
_is_used = False
_is_forked = False


def watch(has_started: Callable[[], bool]) -> None:
    """Also count the use of OpenCL by another library."""
    _signs_of_use.append(has_started)


def is_forked() -> bool:
    return _is_forked


def before_use() -> None:
    """Call this ahead of anything that starts OpenCL or waits for it."""
    global _is_used
    if _is_forked:
        raise RuntimeError(
            "This process was forked after OpenCL had started, and would hang on the device. "
            'Start workers with "spawn": multiprocessing.get_context("spawn"), or '
            'DataLoader(..., multiprocessing_context="spawn") in torch, and make plans inside them.'
        )
    _is_used = True


def _after_fork() -> None:
    global _is_forked
    _is_forked = _is_used or any(has_started() for has_started in _signs_of_use)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
