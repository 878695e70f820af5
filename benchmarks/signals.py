"""Plain transforms beside SciPy, and conv1d beside torch and SciPy."""

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl.array as cl_array
import scipy.fft
import torch
from scipy import signal

import cle_fft
from benchmarks.common import fastest_seconds, in_words, noise, print_row, start_table

TRANSFORMS = [
    ("fft2", (2048, 2048), np.complex64),
    ("rfftn", (64, 512, 512), np.float32),
    ("irfft2", (2048, 1025), np.complex128),
    ("fft", (64, 100_003), np.complex64),
]


def milliseconds(*seconds):
    return [f"{1000 * one:.1f} ms" for one in seconds]


def compare_transform(name, shape, dtype):
    values = noise(shape).astype(dtype)
    on_device = cl_array.to_device(cle.get_device().queue, values)
    ours, theirs = getattr(cle_fft.fft, name), getattr(scipy.fft, name)
    calls = [lambda: ours(values), lambda: ours(on_device), lambda: theirs(values, workers=-1)]
    *times, peer = fastest_seconds(calls, rounds=11)
    ratios = (f"{one / peer:.2f}" for one in times)
    print_row(name, in_words(shape), np.dtype(dtype).name, *milliseconds(peer), *ratios)


def torch_by_fft(signals, weight):
    length = signals.shape[-1]
    spectra, responses = torch.fft.rfft(signals), torch.fft.rfft(weight, length)
    mixed = torch.einsum("bif,oif->bof", spectra, responses.conj())
    return torch.fft.irfft(mixed, length)[..., : length - weight.shape[-1] + 1]


def compare_channels(taps, target):
    signals, weight = torch.randn(20, 8, 14400), torch.randn(4, 8, taps)
    methods = (cle_fft.conv1d, torch.nn.functional.conv1d, torch_by_fft)
    ours, *others = (method(signals, weight) for method in methods)
    for other in others:
        torch.testing.assert_close(ours, other, rtol=0, atol=1e-5 * other.abs().max())
    ours, *peers = fastest_seconds([lambda m=m: m(signals, weight) for m in methods], rounds=9)
    report(f"20x8x14400 to 4 channels, {taps} taps", ours, ("direct", "FFT"), peers, target)


def compare_reverb():
    sound, response = noise((2, 30 * 96_000)) - 1.5, noise((2, 2 * 96_000)) - 1.5
    weight, padding = response[:, None, ::-1].copy(), response.shape[1] - 1
    calls = [
        lambda: cle_fft.conv1d(sound, weight, padding=padding, groups=2),
        lambda: signal.fftconvolve(sound, response, axes=1),
        lambda: signal.oaconvolve(sound, response, axes=1),
    ]
    with scipy.fft.set_workers(-1):
        expected = calls[1]()
        np.testing.assert_allclose(calls[0](), expected, atol=1e-5 * np.abs(expected).max())
        ours, *peers = fastest_seconds(calls, rounds=9)
    report("30 s of stereo at 96 kHz, 192000 taps", ours, ("fftconvolve", "oaconvolve"), peers, 2)


def report(work, ours, names, peers, target):
    listed = ", ".join(map(" ".join, zip(names, milliseconds(*peers), strict=True)))
    verdict = f"{target}x" + ("" if min(peers) / ours >= target else " MISSED")
    print_row(work, *milliseconds(ours), listed, f"{min(peers) / ours:.1f}x", verdict)


def main():
    headings = ("Function", "Input", "Type", "SciPy", "NumPy input", "Device input")
    start_table("Time relative to SciPy's (target: at most 1.15)", *headings)
    for case in TRANSFORMS:
        compare_transform(*case)
    start_table("conv1d, host arrays in and out", "Work", "cle-fft", "Peers", "Ratio", "Target")
    compare_channels(1000, target=2)
    compare_channels(9, target=1)
    compare_reverb()


if __name__ == "__main__":
    main()
