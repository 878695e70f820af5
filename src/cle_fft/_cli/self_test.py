"""Checks each operation against SciPy. `cle-fft doctor` runs this in a process of its own."""

import sys

import numpy as np
from scipy import signal

import cle_fft

_TOLERANCE = 1e-5


def main() -> int:
    random = np.random.default_rng(0)
    image, kernel = random.random((10, 28, 26)), random.random((3, 5, 7))
    kernel /= kernel.sum()
    # From a flat start, the first iteration is a weighted mean of the image.
    weights = signal.correlate(np.ones_like(image), kernel, "same")
    first_iterate = signal.correlate(image, kernel, "same") / weights
    spectrum = cle_fft.forward_fft(image)
    comparisons = {
        "convolve_fft": (
            cle_fft.convolve_fft(image, kernel),
            signal.convolve(image, kernel, "same"),
        ),
        "forward_fft": (spectrum, np.fft.fftn(image)),
        "inverse_fft": (cle_fft.inverse_fft(spectrum), image),
        "deconvolve_richardson_lucy": (
            cle_fft.deconvolve_richardson_lucy(image, kernel, num_iterations=1),
            first_iterate,
        ),
    }
    failures = 0
    for name, (result, expected) in comparisons.items():
        error = np.abs(result.get() - expected).max() / np.abs(expected).max()
        passed = error < _TOLERANCE
        failures += not passed
        print(f"{name}: {'ok' if passed else 'WRONG'} (error {error:.0e} of the peak)")
    return int(failures > 0)


if __name__ == "__main__":
    cle_fft.device.select(sys.argv[1])
    sys.exit(main())
