"""Timing, inputs and tables that the benchmarks share."""

import functools
import os
import subprocess
import time

import numpy as np
import pyclesperanto_prototype as cle

from cle_fft._device.context import current_device
from cle_fft._engines import select_engine

RELEASE = "8fe42db"


def fastest_seconds(calls, rounds):
    """Time each call at its best. They take turns, so a busy moment hits all of them alike."""
    queue = cle.get_device().queue
    best = [np.inf] * len(calls)
    for _ in range(rounds):
        for number, call in enumerate(calls):
            started = time.perf_counter()
            call()
            queue.finish()
            best[number] = min(best[number], time.perf_counter() - started)
    return best


def seconds_per_iteration(runs, rounds):
    """Take pairs of a function of the count, and a count. Nobody is charged for setting up."""
    calls = [functools.partial(run, 1 + more) for run, count in runs for more in (0, count)]
    seconds = iter(fastest_seconds(calls, rounds))
    return [(-next(seconds) + next(seconds)) / count for _, count in runs]


def release_source(folder):
    """Unpack the last release from this clone's history, and return what to put on PYTHONPATH."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return os.path.join(folder, "src")


def noise(shape):
    return 1 + np.random.default_rng(0).random(shape, np.float32)


def gaussian(shape):
    squares = sum(((i - n // 2) / n) ** 2 for i, n in zip(np.indices(shape), shape, strict=True))
    psf = np.exp(-32 * squares)
    return (psf / psf.sum()).astype(np.float32)


def in_words(shape):
    return "x".join(map(str, shape))


def start_table(title, *columns):
    device = current_device()
    print(
        f"\n{title}: {device.name}, {select_engine(device).name} engine, {os.cpu_count()} cores\n"
    )
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
