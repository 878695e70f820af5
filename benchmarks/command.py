"""The whole of `cle-fft restore` beside the last release's, and beside deconwolf if `dw` is there.

Name the rows that you want, or none for all. Each command runs once, with its kernels compiled.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from scipy import signal

import cle_fft
from benchmarks.common import in_words, print_row, start_table
from benchmarks.limits import PSF_SHAPE, USUAL
from benchmarks.release import OPTICS, Bench
from benchmarks.simulator.acquisition import error_of
from benchmarks.simulator.specimens import organelles
from cle_fft._cli.measuring import bytes_per_iteration

STACK, SMALL_STACK, WIDE_STACK, PSF = (40, 512, 512), (16, 64, 64), (30, 700, 700), (57, 133, 133)
VOXEL, PHOTONS, GAIN, OFFSET, READ_NOISE = (0.25, 0.1, 0.1), 300, 2, 100, 3
INTO_WATER = OPTICS.replace("1.4", "1.35") + " --sample-index water --depth 10"
DATA = Path(__file__).parents[2] / "shared" / "data"
# The kernels run in the driver's threads, so the first thread's time is the host's work.
_COMMAND = """
import sys, time
from _cle_fft_launcher import main
status = main()
print("host", time.thread_time())
sys.exit(status)
"""
# A child's peak memory starts from its parent's, so a small process stands in between.
_MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - started, mebibytes)
sys.exit(status != 0)
"""
_ITERATION = f"""
import cle_fft
from benchmarks.common import fastest_seconds, gaussian, noise
steps = cle_fft.RichardsonLucy(gaussian({PSF_SHAPE}), {USUAL}).steps(noise({USUAL}))
print(*fastest_seconds([steps.__next__], rounds=40))
"""


class Run(NamedTuple):
    """What a command took, what it said, and its result for a single stack."""

    seconds: float
    mebibytes: float
    printed: str
    image: np.ndarray | None

    @property
    def host_seconds(self):
        return float(re.search(r"^host (\S+)$", self.printed, re.MULTILINE)[1])


class Commands:
    """Simulated files, and the programs that restore them."""

    def __init__(self, bench, options):
        self.bench, self.folder, self.options = bench, bench.folder, options
        optics = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
        psf = np.array(cle_fft.psf.widefield(**optics, voxel_size_um=VOXEL, shape=PSF), np.float32)
        random = np.random.default_rng(0)
        scene = organelles(tuple(np.add(STACK, PSF) - 1), STACK, VOXEL, random).astype(np.float32)
        self.truth = scene[tuple(slice(taps // 2, -(taps // 2)) for taps in PSF)]
        light = signal.fftconvolve(scene, psf, "valid").clip(0)
        light *= PHOTONS * light.sum() / np.sum(light**2)
        counts = GAIN * random.poisson(light) + OFFSET + READ_NOISE * random.normal(size=STACK)
        self.image = np.rint(counts).astype(np.uint16)
        self.save("psf.tif", psf)
        self.save("stack.tif", self.image)
        self.save("warm.tif", self.image[:, :128, :128])
        self.both("warm.tif --psf psf.tif --max-iterations 4")

    def save(self, name, values):
        (self.folder / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(self.folder / name, values, imagej=True, metadata={"axes": "ZYX"})

    def both(self, words):
        return [self.restore(source, words) for source in self.bench.sources]

    def restore(self, source, words):
        command = (sys.executable, "-c", _COMMAND, "restore", *words.split(), "-o", "results/")
        return self._measured(source, command)

    def deconwolf(self, stack, psf):
        run = self._measured(self.bench.sources[1], ("dw", "--overwrite", stack, psf))
        return run._replace(image=tifffile.imread(self.folder / f"dw_{stack}"))

    def _measured(self, source, command):
        printed = self.bench.output(source, ("-c", _MEASURE, *command))
        results = [*self.folder.glob("results/*.tif")]
        image = tifffile.imread(results[0]) if len(results) == 1 else None
        return Run(*map(float, printed.split()[-2:]), printed, image)


def print_times(task, release, now):
    print_row(task, f"{release:.3g} s", f"{now:.3g} s", f"{release / now:.2f}x")


def print_runs(task, runs, truth=None):
    print_times(task, *(run.seconds for run in runs))
    release, now = (run.mebibytes for run in runs)
    print_row("Its peak memory", f"{release:.0f} MiB", f"{now:.0f} MiB", f"{now / release:.2f}")
    release, now = (run.host_seconds for run in runs)
    print_row("Its work on the host", f"{release:.2f} s", f"{now:.2f} s", f"{now / release:.2f}")
    if truth is not None:
        release, now = (error_of(run.image, truth) for run in runs)
        print_row("Its error", f"{release:.3f}", f"{now:.3f}", f"{now / release:.3f}")


def print_deconwolf(commands, stack, psf, truth=None):
    if not shutil.which("dw"):
        print_row("deconwolf on it", "", "not installed", "")
        return
    run = commands.deconwolf(stack, psf)
    error = "" if truth is None else f", error {error_of(run.image, truth):.3f}"
    print_row("deconwolf on it", "", f"{run.seconds:.3g} s, {run.mebibytes:.0f} MiB{error}", "")


def given(commands):
    runs = commands.both("stack.tif --psf psf.tif")
    print_runs(f"{in_words(STACK)}, a PSF of {in_words(PSF)} given", runs, commands.truth)
    print_deconwolf(commands, "stack.tif", "psf.tif", commands.truth)


def optics(commands):
    runs = commands.both(f"stack.tif {OPTICS}")
    print_runs("The same from the optics, with the pupil's fit", runs, commands.truth)
    nominal = commands.restore(commands.bench.sources[1], f"stack.tif {OPTICS} --no-fit-psf")
    added = f"the fit adds {runs[1].seconds / nominal.seconds - 1:.0%}"
    print_row("With `--no-fit-psf`", "", f"{nominal.seconds:.3g} s", added)


def dapi(commands):
    names = "dapi_001.tif", "dapi_psf.tif"
    if not (commands.options.data / "microscopy" / names[0]).exists():
        print_row(names[0], "", "not found; give --data", "")
        return
    for name in names:
        shutil.copy(commands.options.data / "microscopy" / name, commands.folder)
    print_runs(f"{names[0]} with its PSF", commands.both("{} --psf {}".format(*names)))
    print_deconwolf(commands, *names)


def halos(commands):
    commands.save("wide.tif", np.zeros(WIDE_STACK, np.uint16))
    for words, flags, memory in ("", OPTICS, "1GiB"), (", oil into water", INTO_WATER, "2GiB"):
        cells = []
        for source in commands.bench.sources:
            try:
                run = commands.restore(source, f"wide.tif {flags} --memory {memory} --dry-run")
            except SystemExit as error:
                if "Allow more memory" not in str(error):
                    raise
                cells.append("refused")
            else:
                cells.append(re.search(r"adds (\d+%)", run.printed)[1])
        print_row(f"Halos of {in_words(WIDE_STACK)} in {memory}{words}", *cells, "")


def folder(commands):
    count = commands.options.files
    corners = np.random.default_rng(0).integers(np.subtract(STACK, SMALL_STACK), size=(count, 3))
    for number, corner in enumerate(corners):
        box = tuple(map(slice, corner, corner + SMALL_STACK))
        commands.save(f"stacks/{number}.tif", commands.image[box])
    runs = commands.both(f"stacks {OPTICS}")
    task = f"{count} stacks of {in_words(SMALL_STACK)}, from the optics"
    print_times(task, *(run.seconds for run in runs))


def limit(commands):
    moved = bytes_per_iteration(USUAL, PSF_SHAPE, cle_fft.device.engine())
    shares = moved / cle_fft.device.copy_speed() / commands.bench.best("-c", _ITERATION)[0]
    print_row("A plain iteration, of the copy limit", *(f"{share:.0%}" for share in shares), "")


def main():
    tasks = {task.__name__: task for task in (given, optics, dapi, halos, folder, limit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(tasks))
    parser.add_argument("--files", type=int, default=60, help="in the folder")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of real files")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(tasks):
        parser.error(f"there is no row {unknown.pop()!r}. Choose among: {', '.join(tasks)}.")
    start_table("`cle-fft restore` against the last release", "Task", "Release", "Now", "Ratio")
    with tempfile.TemporaryDirectory() as name:
        commands = Commands(Bench(name, rounds=1), options)
        for task in options.rows or tasks:
            tasks[task](commands)


if __name__ == "__main__":
    main()
