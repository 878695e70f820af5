"""The current code against the last release, in turns, each in processes of its own.

Name the rows that you want, or none for all. Each figure is the best of a few rounds.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

import cle_fft
from benchmarks.common import gaussian, in_words, print_row, release_source, start_table

STACK, SMALL_STACK, PSF, FILES = (40, 500, 500), (16, 64, 64), (33, 33, 33), 200
ITERATION_SHAPES = (64, 256, 256), (37, 301, 283), (53, 211, 397)
OPTICS = "--na 1.4 --wavelength 520 --immersion oil --voxel-size 0.25 0.1 0.1"

_COMMAND = "import sys; from _cle_fft_launcher import main; sys.exit(main())"
# A child's peak memory starts from its parent's, so a small process stands in between.
_MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, mebibytes)
sys.exit(status != 0)
"""
_ITERATION = f"""
import cle_fft
from benchmarks.common import cle, gaussian, noise, seconds_per_iteration
for shape in {ITERATION_SHAPES}:
    plan, image = cle_fft.RichardsonLucy(gaussian({PSF}), shape), cle.push(noise(shape))
    print(*seconds_per_iteration([(lambda count: plan(image, count), 10)], rounds=3))
"""
_CONVOLUTION = """
import cle_fft
from benchmarks.common import cle, fastest_seconds, gaussian, noise
on_host = noise((256, 256)), gaussian((15, 15))
on_device = [cle.push(array) for array in on_host]
for call in lambda: cle_fft.convolve_fft(*on_device), lambda: cle_fft.convolve_fft(*on_host).get():
    print(*fastest_seconds([call], rounds=1000))
"""


class Row(NamedTuple):
    """A figure of the release and of the current code."""

    task: str
    figures: np.ndarray
    unit: str

    def print(self):
        release, now = self.figures
        ratio = f"{now / release:.2f}" if self.unit == "MiB" else f"{release / now:.2f}x"
        figures = (f"{figure:.3g} {self.unit}" for figure in self.figures)
        print_row(self.task, *figures, ratio)


class Bench:
    """Copies of both sources with their bytecode, as pip leaves them, and a folder to work in."""

    def __init__(self, folder, rounds):
        self.folder, self.rounds = Path(folder), rounds
        current = shutil.copytree(Path(cle_fft.__file__).parents[1], self.folder / "current")
        self.sources = release_source(folder), current
        subprocess.run([sys.executable, "-m", "compileall", "-q", *self.sources], check=True)
        tifffile.imwrite(self.folder / "psf.tif", gaussian(PSF))

    def best(self, *arguments, rounds=None):
        """Return a row for each number that Python prints, with a column for each source."""
        figures = [
            [self._printed(source, arguments) for source in self.sources]
            for _ in range(rounds or self.rounds)
        ]
        return np.min(figures, axis=0).T

    def command(self, words, rounds=None):
        """Return seconds on the clock, seconds of CPU and peak MiB."""
        arguments = ("-c", _MEASURE, sys.executable, "-c", _COMMAND, *words.split())
        return self.best(*arguments, rounds=rounds)

    def save(self, name, shape):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        values = np.random.default_rng(list(name.encode())).poisson(90, shape).astype(np.uint16)
        tifffile.imwrite(path, values, imagej=True, metadata={"axes": "ZYX"})

    def _printed(self, source, arguments):
        return [float(word) for word in self.output(source, arguments).split()]

    def output(self, source, arguments):
        """Run Python in the folder, without the results of earlier runs."""
        shutil.rmtree(self.folder / "results", ignore_errors=True)
        paths = os.pathsep.join(map(str, (source, Path(__file__).parents[1])))
        run = subprocess.run(
            [sys.executable, *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
        )
        if run.returncode:
            raise SystemExit(f"It failed with {source}:\n{run.stderr}")
        return run.stdout


def version(bench) -> Iterator[Row]:
    yield Row("`--version`", bench.command("--version")[0], "s")
    yield Row("`deconvolve --help`", bench.command("deconvolve --help")[0], "s")


def command(bench) -> Iterator[Row]:
    bench.save("stack.tif", STACK)
    # This compiles the kernels.
    bench.command("deconvolve stack.tif -o results/ --psf psf.tif --iterations 1", rounds=1)
    for name, flags in ("`--psf`", "--psf psf.tif"), ("the optics", OPTICS):
        seconds, cpu, peak = bench.command(
            f"deconvolve stack.tif -o results/ {flags} --iterations 40"
        )
        yield Row(f"`deconvolve` {in_words(STACK)}, 40 iterations, {name}", seconds, "s")
        yield Row("Its CPU time", cpu, "s")
        yield Row("Its peak memory", peak, "MiB")


def iteration(bench) -> Iterator[Row]:
    for shape, seconds in zip(ITERATION_SHAPES, bench.best("-c", _ITERATION), strict=True):
        yield Row(f"An iteration, {in_words(shape)}", 1000 * seconds, "ms")


def convolution(bench) -> Iterator[Row]:
    # Each round is short, so a busy second would spoil it.
    times = bench.best("-c", _CONVOLUTION, rounds=4 * bench.rounds)
    for place, seconds in zip(("on the device", "NumPy in and out"), times, strict=True):
        yield Row(f"`convolve_fft`, 256x256, {place}", 1000 * seconds, "ms")


def folder(bench) -> Iterator[Row]:
    for number in range(FILES):
        bench.save(f"stacks/{number}.tif", SMALL_STACK)
    flags = f"-o results/ {OPTICS} --iterations 10"
    bench.command(f"deconvolve stacks/0.tif {flags}", rounds=1)
    seconds, cpu, _ = bench.command(f"deconvolve stacks {flags}", rounds=1)
    yield Row(f"{FILES} stacks of {in_words(SMALL_STACK)}, 10 iterations", seconds, "s")
    yield Row("Their CPU time", cpu, "s")


def main():
    tasks = {task.__name__: task for task in (version, command, iteration, convolution, folder)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(tasks))
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(tasks):
        parser.error(f"there is no row {unknown.pop()!r}. Choose among: {', '.join(tasks)}.")
    start_table("Against the last release", "Task", "Release", "Now", "Ratio")
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(name, options.rounds)
        for task in options.rows or tasks:
            for row in tasks[task](bench):
                row.print()


if __name__ == "__main__":
    main()
