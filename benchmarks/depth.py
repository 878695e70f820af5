"""A stack 25 um deep, oil on water: a PSF that varies with depth, beside the best single one.

The image is simulated plane by plane, each plane of sources with the PSF of its own depth. The
best single PSF is picked with the truth. Each result is scaled to the truth before it is scored.
"""

import time

import numpy as np
from scipy import signal

import cle_fft
from benchmarks.common import in_words, print_row, start_table
from benchmarks.scenes import SPECIMENS
from cle_fft import psf
from cle_fft._psf.optics import Optics

DEPTH_UM, STEP_UM, WIDTH, PHOTONS = 25, 0.3, 40, 300
OPTICS = {
    "na": 1.4,
    "wavelength_nm": 520,
    "immersion_index": 1.515,
    "sample_index": 1.333,
    "voxel_size_um": (STEP_UM, 0.1, 0.1),
    "shape": (41, 31, 31),
    "vectorial": True,
    "z_direction": "away",
}
SINGLE_DEPTHS_UM = (3, 6, 9, 12.5, 17)
SCENES = [(psf.widefield, "cells"), (psf.widefield, "beads"), (psf.confocal, "cells")]


def depths_of_planes():
    """Return the depth that is in focus at each step of the stage, and the steps to DEPTH_UM."""
    depths = np.linspace(0, 1.4 * DEPTH_UM, 15)
    travel = np.array([one - Optics(1.4, 0.52, 1.515, 1.333, one, True).focus for one in depths])
    travel -= travel[0]
    planes = round(np.interp(DEPTH_UM, depths, travel) / STEP_UM) + 1
    return np.interp(STEP_UM * np.arange(planes + OPTICS["shape"][0] // 2), travel, depths), planes


def simulation(model, specimen, depths, planes):
    """The specimen starts at the coverslip, and goes on beyond the field on all other sides."""
    random, (taps, side, _) = np.random.default_rng(1), OPTICS["shape"]
    scene = SPECIMENS[specimen]((len(depths), WIDTH + side - 1, WIDTH + side - 1), random)
    light = np.zeros((len(depths) + taps, WIDTH, WIDTH))
    for plane, depth in enumerate(depths):
        point = model(**OPTICS, depth_um=depth)
        light[plane : plane + taps] += signal.fftconvolve(scene[[plane]], point, "valid", (1, 2))
    light = light[taps // 2 :][:planes].clip(0)
    inside = slice(side // 2, side // 2 + WIDTH)
    return random.poisson(PHOTONS * light / light.max()), scene[:planes, inside, inside]


def error_of(image, truth):
    return np.sqrt(1 - np.vdot(image, truth) ** 2 / np.sum(image**2.0) / np.sum(truth**2))


def scored(method, image, point, truth):
    """Return the error, the seconds of CPU and the bytes of the plan."""
    cle_fft.clear_cache()
    started = time.process_time()
    result = method(image, point).image
    return error_of(result, truth), time.process_time() - started, cle_fft.cache_info().nbytes


def main():
    depths, planes = depths_of_planes()
    start_table(
        f"Relative L2 error, {in_words((planes, WIDTH, WIDTH))}, PSF {in_words(OPTICS['shape'])}",
        *("Scene", "Method", "Raw", "Best single PSF", "Varying", "PSFs", "Time", "Memory"),
    )
    for model, specimen in SCENES:
        image, truth = simulation(model, specimen, depths, planes)
        varying = psf.depth_varying(model, image_shape=image.shape, **OPTICS)
        singles = [model(**OPTICS, depth_um=depth) for depth in SINGLE_DEPTHS_UM]
        for method in (cle_fft.deconvolve, cle_fft.restore):
            if (model, specimen) == SCENES[0]:  # Compiling is not timed.
                for point in (singles[0], varying):
                    method(image, point)
            best = min(scored(method, image, point, truth) for point in singles)
            ours = scored(method, image, varying, truth)
            print_row(
                f"{model.__name__}, {specimen}",
                method.__name__,
                *(f"{error:.3f}" for error in (error_of(image, truth), best[0], ours[0])),
                len(varying.planes),
                *(f"{ours[n] / best[n]:.1f}x" for n in (1, 2)),
            )


if __name__ == "__main__":
    main()
