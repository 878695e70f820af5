"""How the CPU planner's grid compares with the runners-up, when all are actually timed."""

import os
from unittest import mock

import pyclesperanto_prototype as cle

import cle_fft
from benchmarks.common import fastest_seconds, gaussian, in_words, noise, print_row, start_table
from cle_fft._engines import cpu
from cle_fft._engines.cpu.planner import candidate_tilings

RIVALS = 12
CASES = [
    ((256, 256), (15, 15)),
    ((2048, 2048), (63, 63)),
    ((2048, 2048), (501, 501)),
    ((64, 256, 256), (33, 33, 33)),
    ((64, 512, 512), (31, 31, 31)),
    ((100, 700, 700), (9, 9, 9)),
    ((4_000_000,), (1000,)),
]


def convolution(image, kernel):
    plan, result = cle_fft.Convolution(kernel, image.shape), cle.create_like(image)
    return lambda: (plan.replace_kernel(kernel), plan(image, result))


def deconvolution(image, psf):
    return cle_fft.RichardsonLucy(psf, image.shape).steps(image).__next__


def compare(prepare, image, kernel):
    with mock.patch.object(cpu, "choose_tiling", wraps=cpu.choose_tiling) as choose:
        prepare(image, kernel)
    arguments = choose.call_args.args
    rivals = sorted(candidate_tilings(*arguments), key=lambda tiling: tiling.cost())[:RIVALS]
    tilings, calls = [cpu.choose_tiling(*arguments), *rivals], []
    for tiling in tilings:
        with mock.patch.object(cpu, "choose_tiling", return_value=tiling):
            calls.append(prepare(image, kernel))
    seconds = fastest_seconds(calls, rounds=6)
    best = seconds.index(min(seconds))
    return [f"{in_words(tilings[n].grid.shape)}, {1000 * seconds[n]:.2f} ms" for n in (0, best)]


def main():
    os.environ["CLE_FFT_ENGINE"] = "cpu"
    start_table("Grid choice", "Work", "Image", "Kernel", "Chosen", "Fastest")
    for prepare in (convolution, deconvolution):
        for shape, kernel_shape in CASES:
            cells = compare(prepare, cle.push(noise(shape)), cle.push(gaussian(kernel_shape)))
            print_row(prepare.__name__, in_words(shape), in_words(kernel_shape), *cells)


if __name__ == "__main__":
    main()
