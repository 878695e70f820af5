"""Speed beside the peers that run on a CPU. Exits with 1 if a ratio misses its target."""

import argparse
import functools
import sys
from typing import NamedTuple

import cv2
import numpy as np
import pyclesperanto_prototype as cle
import scipy.fft
from scipy import signal

import cle_fft
from benchmarks import peers
from benchmarks.common import (
    fastest_seconds,
    gaussian,
    in_words,
    noise,
    print_row,
    seconds_per_iteration,
    start_table,
)

DECONVOLUTIONS = [
    ((64, 256, 256), (33, 33, 33)),
    ((61, 251, 263), (33, 31, 35)),
    ((65, 257, 257), (33, 33, 33)),
]
CONVOLUTIONS = [
    ((2048, 2048), (63, 63)),
    ((2039, 2053), (61, 67)),
    ((64, 512, 512), (31, 31, 31)),
    ((67, 509, 521), (29, 31, 33)),
]
SMALL_KERNELS = [((2048, 2048), (15, 15)), ((2048, 2048), (31, 31))]


class Row(NamedTuple):
    work: str
    case: str
    peer: str
    ours: float
    theirs: float
    target: float
    aim: float

    @property
    def ratio(self):
        return self.theirs / self.ours


def deconvolution(shape, psf_shape):
    image, psf = noise(shape), gaussian(psf_shape)

    def ours(count):
        return cle_fft.deconvolve_richardson_lucy(image, psf, num_iterations=count).get()

    ours(1)
    runs = [
        (ours, 20),
        (functools.partial(peers.scikit_image, image, psf), 5),
        (functools.partial(peers.red_lionfish, image, psf), 10),
    ]
    own, *others = seconds_per_iteration(runs, rounds=4)
    yield "scikit-image", own, others[0], 6, 10
    yield "RedLionfish", own, others[1], 2.5, 5
    yield "clij2-fft", own, peers.clij2_fft_seconds(shape, psf_shape), 2.5, 5


def beside_scipy(ours, image, kernel, *more):
    """Return our time, SciPy's best, and those of `more`."""
    expected = signal.fftconvolve(image, kernel, "same")
    np.testing.assert_allclose(np.asarray(ours()), expected, atol=1e-5)
    theirs = [
        functools.partial(one, image, kernel, "same")
        for one in (signal.fftconvolve, signal.oaconvolve)
    ]
    seconds = fastest_seconds([ours, *theirs, *more], rounds=7 if image.size > 1 << 20 else 200)
    return seconds[0], min(seconds[1:3]), *seconds[3:]


def on_device(shape, kernel_shape):
    image, kernel = noise(shape), gaussian(kernel_shape)
    ours = functools.partial(cle_fft.convolve_fft, cle.push(image), cle.push(kernel))
    yield "SciPy", *beside_scipy(ours, image, kernel), 4, 6


def through_numpy(shape, kernel_shape, target=2, aim=4):
    image, kernel = noise(shape), gaussian(kernel_shape)

    def ours():
        return cle_fft.convolve_fft(image, kernel, np.empty_like(image))

    def open_cv():
        return cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_CONSTANT)

    own, *others = beside_scipy(ours, image, kernel, *[open_cv] * (image.ndim == 2))
    for peer, theirs in zip(("SciPy", "OpenCV"), others, strict=False):
        yield peer, own, theirs, target, aim


def measured_rows():
    small_call = functools.partial(through_numpy, target=1, aim=2)
    for work, measure, cases in [
        ("Richardson-Lucy, per iteration", deconvolution, DECONVOLUTIONS),
        ("Convolution on the device", on_device, CONVOLUTIONS),
        ("Convolution, NumPy in and out", through_numpy, SMALL_KERNELS + CONVOLUTIONS),
        ("A small call, NumPy in and out", small_call, [((256, 256), (15, 15))]),
    ]:
        start_table(work, "Image", "Kernel", "Peer", "cle-fft", "The peer", "Ratio", "Least", "Aim")
        for shape, kernel_shape in cases:
            for result in measure(shape, kernel_shape):
                row = Row(work, f"{in_words(shape)}, {in_words(kernel_shape)}", *result)
                times = (f"{1000 * seconds:.3g} ms" for seconds in (row.ours, row.theirs))
                least = f"{row.target:g}x" + " MISSED" * (row.ratio < row.target)
                ratios = (f"{row.ratio:.1f}x", least, f"{row.aim:g}x")
                print_row(in_words(shape), in_words(kernel_shape), row.peer, *times, *ratios)
                yield row


def draw(rows, path):
    """Draw each peer's lowest ratio, and a dot for each shape."""
    from matplotlib.figure import Figure

    groups = {}
    for row in rows:
        groups.setdefault(f"{row.work}: {row.peer}", []).append(row.ratio)
    figure = Figure(figsize=(8.5, 3.4), layout="constrained")
    panel = figure.add_subplot()
    bars = panel.barh(list(groups), [min(ratios) for ratios in groups.values()], color="#9ecae1")
    panel.bar_label(bars, fmt="%.1fx", label_type="center")
    for name, ratios in groups.items():
        panel.plot(ratios, [name] * len(ratios), ".", color="#08519c")
    panel.invert_yaxis()
    panel.set_xlabel("Times faster. Dots are shapes; bars end at the lowest")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", help="a picture to write")
    chart = parser.parse_args().chart
    with scipy.fft.set_workers(-1):
        rows = list(measured_rows())
    if chart:
        draw(rows, chart)
    return int(any(row.ratio < row.target for row in rows))


if __name__ == "__main__":
    sys.exit(main())
