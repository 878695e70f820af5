"""What `restore` asks of a GPU's driver with the `gpu` engine, in the last release and now.

No GPU is needed. The kernels are enqueued as for a card, and then run on any device.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import cle_fft
from benchmarks.common import in_words, print_row, release_source
from cle_fft._methods.adaptive.margins import Margins, margins_for

OPTICS = {
    "na": 1.4,
    "wavelength_nm": 520,
    "immersion_index": 1.515,
    "voxel_size_um": (0.25, 0.1, 0.1),
}
SHAPE, PSF_SHAPE, FEW, MANY = (40, 128, 128), (57, 133, 133), 16, 32
JOB = f"""
import collections, dataclasses, json
import numpy as np, pyopencl as cl, cle_fft
from scipy import signal
from cle_fft._device import context, programs

card = dataclasses.replace(context.current_device(), is_cpu=False)
context._describe = lambda queue: card
counts, launch, copy = collections.Counter(), programs.Program.launch, cl.enqueue_copy

def counted_launch(program, *arguments):
    counts["Launches"] += 1
    launch(program, *arguments)

def counted_copy(queue, target, source, **options):
    for end, name in (source, "kB to the card"), (target, "kB from the card"):
        if isinstance(end, np.ndarray):
            counts[name] += end.nbytes / 1e3
            counts["Blocking copies"] += options.get("is_blocking", True)
    return copy(queue, target, source, **options)

class CountedBuffer(cl.Buffer):
    def __init__(self, context, flags, size=0, hostbuf=None):
        super().__init__(context, flags, size, hostbuf)
        counts["kB to the card"] += bool(flags & cl.mem_flags.COPY_HOST_PTR) * self.size / 1e3

programs.Program.launch, cl.enqueue_copy, cl.Buffer = counted_launch, counted_copy, CountedBuffer
optics = {OPTICS}
psf, random = cle_fft.psf.widefield(**optics, shape={PSF_SHAPE}), np.random.default_rng(0)
light = signal.fftconvolve(1e5 * (random.random({SHAPE}) < 1e-3), psf, "same").clip(0)
image = 100 + 2 * random.poisson(light)
for cap in (1, {FEW}, {MANY}):
    counts.clear()
    assert cle_fft.restore(image, psf, max_iterations=cap).num_iterations == cap
    print(json.dumps(counts | collections.Counter(plan=cle_fft.cache_info().nbytes)))
"""


def counted(source):
    """Return the counts for a warm call of a few iterations, and for one of many."""
    environment = os.environ | {"CLE_FFT_ENGINE": "gpu", "PYTHONPATH": str(source)}
    command = [sys.executable, "-W", "ignore", "-c", JOB]
    printed = subprocess.check_output(command, env=environment, text=True)
    return [json.loads(line) for line in printed.splitlines()[-2:]]


def moved_bytes(margins):
    """Add up the arrays that an iteration's kernels read and write, each once, on an exact grid."""
    (depth, *_), taps = SHAPE, np.array(PSF_SHAPE)
    whole, *sides = SHAPE + taps - 1
    stored = min(whole, depth + 2 * margins.planes)
    along_z = 2 * (2 * whole + depth) + 2 * (whole + stored - 2 * depth) * (stored < whole)
    # A plane makes three trips between two products. The update moves 30 bytes of a voxel.
    planes = along_z + 6 * (stored + depth) + 7.5 * stored
    box = np.minimum(SHAPE + 2 * np.array(margins.penalised), (stored, *sides))
    return 4 * (planes * np.prod(sides) + np.prod(SHAPE) + 10 * np.prod(box))


def main():
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            counted(source)
            for source in (release_source(folder), Path(cle_fft.__file__).parents[1])
        ]
    print(f"\n`restore` of {in_words(SHAPE)} with {in_words(PSF_SHAPE)}: the release, and now\n")
    print_row("", "An iteration", f"A warm call with {MANY}")
    print("|" + "---|" * 3)
    for name in ("Launches", "Blocking copies", "kB to the card", "kB from the card"):
        each = (f"{(many[name] - few[name]) / (MANY - FEW):.3g}" for few, many in runs)
        print_row(name, ", ".join(each), ", ".join(f"{many[name]:.0f}" for _, many in runs))
    both = (
        Margins(max(PSF_SHAPE), PSF_SHAPE),
        margins_for(cle_fft.psf.widefield(**OPTICS, shape=PSF_SHAPE)),
    )
    print_row(
        "MB moved on the card", ", ".join(f"{moved_bytes(one) / 1e6:.0f}" for one in both), ""
    )
    print_row("MB held on the card", "", ", ".join(f"{many['plan'] / 1e6:.0f}" for _, many in runs))


if __name__ == "__main__":
    main()
