"""The time to compute each PSF model, which should be under a second."""

import functools
import time

from benchmarks.common import in_words, print_row, start_table
from cle_fft import psf

OPTICS = {
    "na": 1.4,
    "wavelength_nm": 520,
    "immersion_index": 1.515,
    "voxel_size_um": (0.2, 0.08, 0.08),
}
MODELS = {
    "widefield": psf.widefield,
    "confocal": functools.partial(psf.confocal, excitation_nm=488),
    "spinning disk": functools.partial(psf.spinning_disk, excitation_nm=488),
    "two-photon": functools.partial(psf.two_photon, excitation_nm=920),
    "light sheet": functools.partial(psf.light_sheet, sheet_thickness_um=2),
}
CASES = {
    "Scalar": {},
    "Vectorial": {"vectorial": True},
    "Vectorial, 10 um into water": {
        "vectorial": True,
        "sample_index": 1.333,
        "depth_um": 10,
        "shape": (63, 127, 127),
    },
}


def main():
    start_table("Seconds of CPU for a PSF", "Model", *CASES)
    for name, model in MODELS.items():
        cells = []
        for case in CASES.values():
            started = time.process_time()
            point = model(**OPTICS, **case)
            cells.append(f"{time.process_time() - started:.2f} ({in_words(point.shape)})")
        print_row(name, *cells)


if __name__ == "__main__":
    main()
