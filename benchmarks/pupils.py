"""The microscope's own PSF: what a calibration and the fit to the specimen gain.

python -m benchmarks.pupils [beads] [specimen] [--seeds N ...] [--photons N ...]
"""

import argparse
import dataclasses
import itertools
import warnings

import numpy as np
from scipy import ndimage

import cle_fft
from benchmarks.simulator.acquisition import FLAWS, LENSES, acquire, error_of
from benchmarks.simulator.optics import Lens, image_of_beads, peak_of, psf_of

ABERRATED = ("spherical", "coma and astigmatism")
SPECIMENS = ("organelles", "spots", "nucleus")
# The simulator's names of the modes, and ours.
NAMES = {
    "spherical": "spherical",
    "coma": "coma_x",
    "astigmatism": "astigmatism_45",
    "trefoil": "trefoil_x",
}
BEAD_UM = 0.17


def optics_of(lens: Lens) -> dict:
    """Return the options that a user would give."""
    optics = {"na": lens.na, "wavelength": 1000 * lens.wavelength, "immersion": lens.index}
    confocal = {"pinhole": lens.pinhole_au, "excitation": 1000 * lens.laser}
    return optics | {"voxel_size": lens.voxel} | (confocal if lens.pinhole_au else {})


def beads_through(lens: Lens, seed: int, shift_um=(0, 0, 0), photons: float = 2000) -> np.ndarray:
    """Return a camera's stack of four beads, whose places depend only on the seed."""
    random = np.random.default_rng(seed)
    places = [(12, y, x) for y in (24, 72) for x in (24, 72)] + random.uniform(-2, 2, (4, 3))
    light = image_of_beads(lens, places * lens.voxel + shift_um, BEAD_UM, (25, 96, 96))
    counts = 2 * random.poisson(photons * light) + 3 * random.normal(size=light.shape)
    return np.rint(100 + counts).astype(np.uint16)


def errors_in(name: str, specimen: str, flaw: str, photons: float, seed: int, **options) -> dict:
    """Return the errors with the nominal PSF, with `options`, and with the true PSF."""
    scene = acquire(name, specimen, flaw, photons, seed)
    actual = dataclasses.replace(scene.stated, aberrations=FLAWS[flaw].aberrations)
    optics = optics_of(scene.stated)
    own = cle_fft.restore(scene.image, **optics, **options)
    is_nominal = not own.channels[0]["aberrations"]
    nominal = own if is_nominal else cle_fft.restore(scene.image, fit_psf=False, **optics)
    # The simulator centres a PSF on its brightest voxel, and cle-fft on its brightest point.
    offset = peak_of(actual) / actual.voxel
    offset -= offset.round()
    errors = {
        kind: error_of(ndimage.shift(result.image, -offset, mode="nearest"), scene.truth)
        for kind, result in (("nominal", nominal), ("own", own))
    }
    if flaw != "none":
        errors["true"] = error_of(cle_fft.restore(scene.image, psf_of(actual)).image, scene.truth)
    return errors


def from_beads(seeds: list[int]) -> None:
    print("| Lens | Aberration | Worst mode (rad) | Error: nominal | calibrated | true | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for name, flaw, seed in itertools.product(("widefield", "confocal"), ABERRATED, seeds):
        lens = dataclasses.replace(LENSES[name], aberrations=FLAWS[flaw].aberrations)
        beads = beads_through(lens, seed)
        calibration = cle_fft.calibrate(beads, bead_diameter_um=BEAD_UM, **optics_of(lens))
        true = {NAMES[mode]: size for mode, size in lens.aberrations}
        found = calibration.channels[0].aberrations
        worst = max(abs(found.get(mode, 0) - true.get(mode, 0)) for mode in {*true, *found})
        errors = errors_in(name, "organelles", flaw, 3000, seed, calibration=calibration)
        cells = [worst, *errors.values(), errors["own"] / errors["true"]]
        print(f"| {name} | {flaw} |", " | ".join(f"{cell:.3f}" for cell in cells), "|", flush=True)


def from_the_specimen(seeds: list[int], levels: list[float]) -> None:
    print("| Lens | Photons | Error: nominal | fitted | true | Gap closed | Worst, if flawless |")
    print("|---|---|---|---|---|---|---|")
    for name, photons in itertools.product(("widefield", "confocal"), levels):
        scenes = list(itertools.product(SPECIMENS, seeds))
        flawed = [errors_in(name, s, flaw, photons, n) for s, n in scenes for flaw in ABERRATED]
        nominal, own, true = np.mean([list(errors.values()) for errors in flawed], axis=0)
        flawless = [errors_in(name, specimen, "none", photons, seed) for specimen, seed in scenes]
        worst = max(errors["own"] / errors["nominal"] for errors in flawless)
        closed = (nominal - own) / (nominal - true)
        cells = f"{nominal:.2f} | {own:.2f} | {true:.2f} | {closed:.0%} | {worst:.2f}"
        print(f"| {name} | {photons:,.0f} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["beads", "specimen"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22])
    parser.add_argument("--photons", type=float, nargs="+", default=[100, 1000])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cle_fft.notes.NoteWarning)
    if "beads" in arguments.parts:
        from_beads(arguments.seeds[:1])
    if "specimen" in arguments.parts:
        from_the_specimen(arguments.seeds, arguments.photons)


if __name__ == "__main__":
    main()
