"""Skew and drift, on simulations: ``python -m benchmarks.geometry [skew] [sphere] [drift]``."""

import sys
import warnings

import numpy as np
import pyclesperanto_prototype as cle
from scipy import ndimage

import cle_fft
from benchmarks.common import fastest_seconds, in_words, print_row, start_table
from benchmarks.simulator import moving
from benchmarks.simulator.moving import OPTICS, PIXEL, StageScan
from cle_fft import io

SCAN = StageScan((80, 112, 64), 0.35, 31.8)


def restored_raw(raw, scan):
    sizes = (scan.step, PIXEL, PIXEL)
    return cle_fft.restore(raw, skew=scan.degrees, voxel_size=sizes, **OPTICS).image


def deskewed(raw, scan):
    sizes = {"voxel_size_x": PIXEL, "voxel_size_y": PIXEL, "voxel_size_z": scan.step}
    return cle.deskew_y(raw, angle_in_degrees=scan.degrees, **sizes).get()


def beads(scan):
    """Return a noiseless one as it was scanned, and one with the blur of deskewing.

    Each lies on a voxel of the grid on which it is used, which serves that way best.
    """
    small, angle = StageScan((41, 64, 41), scan.step, scan.degrees), np.radians(scan.degrees)
    z, y = small.volume[0] - 1 - 32 * np.sin(angle), 20 * scan.step / PIXEL + 32 * np.cos(angle)
    centres = np.array([(z, y, 20), np.array(small.volume) // 2]) * PIXEL
    scanned, other = (small.light(centre[None]).astype(np.float32) for centre in centres)
    return scanned, cle_fft.psf.prepare(deskewed(other, small), background=0)


def ways_to_restore(raw, scanned_bead, deskewed_bead):
    sizes = (SCAN.step, PIXEL, PIXEL)
    return {
        "`skew=`, with a bead": lambda: (
            cle_fft.restore(raw, scanned_bead, skew=SCAN.degrees, voxel_size=sizes).image
        ),
        "Deskewed first, with a bead": lambda: (
            cle_fft.restore(deskewed(raw, SCAN), deskewed_bead).image
        ),
        "`skew=`, with the optics": lambda: restored_raw(raw, SCAN),
        "Deskewed first, with the optics": lambda: (
            cle_fft.restore(deskewed(raw, SCAN), voxel_size=(PIXEL,) * 3, **OPTICS).image
        ),
        "Only deskewed": lambda: deskewed(raw, SCAN),
    }


def skew():
    start_table(
        f"Errors for {in_words(SCAN.shape)}, deskewed to {in_words(SCAN.volume)}",
        *("Photons", *ways_to_restore(None, None, None), "Times with a bead"),
    )
    points = moving.cell(np.multiply(SCAN.volume, PIXEL), seed=1)
    light, truth, psfs = SCAN.light(points), SCAN.truth(points), beads(SCAN)
    inside = ndimage.binary_erosion(deskewed(np.ones(SCAN.shape), SCAN) > 0, iterations=3)
    for photons in (30, 300, 3000):
        ways = list(ways_to_restore(moving.counts(light, photons), *psfs).values())
        errors = [SCAN.error(way(), truth, inside) for way in ways]
        ours, theirs = fastest_seconds(ways[:2], 1)
        times = f"{ours:.1f} s of {theirs:.1f} s: {ours / theirs:.2f}"
        print_row(photons, *(f"{error:.3f}" for error in errors), times)


def shell_in(volume, centre, radius):
    """Fit an ellipsoid to where the light lies along rays. Returns its centre and its radii."""
    rays, reach = moving.sphere(0, 1, 400), np.linspace(0.5, 1.5, 61) * radius
    light = ndimage.map_coordinates(volume, (centre + reach[:, None, None] * rays).T, order=1)
    light = (light - light.max(axis=1, keepdims=True) / 2).clip(0)
    found = rays * (light @ reach / light.sum(axis=1))[:, None]
    terms = np.hstack([(found[:, :, None] * found[:, None]).reshape(-1, 9), found])
    fit = np.linalg.lstsq(terms, np.ones(len(found)), rcond=None)[0]
    form = fit[:9].reshape(3, 3)
    offset = -np.linalg.solve(form, fit[9:]) / 2
    return centre + offset, np.sqrt((1 + offset @ form @ offset) / np.linalg.eigvalsh(form))


def sphere():
    start_table("A hollow sphere of radius 12 voxels", "Skew", "Off its place", "Radii")
    for degrees in (31.8, -31.8, 45):
        scan = StageScan((48, 80, 48), 0.35, degrees)
        centre = np.array(scan.volume) / 2 + [0.3, -0.4, 0.2]
        raw = moving.counts(scan.light(moving.sphere(centre * PIXEL, 12 * PIXEL)), 300)
        found, radii = shell_in(restored_raw(raw, scan), centre, 12)
        print_row(
            degrees,
            f"{np.linalg.norm(found - centre):.2f}",
            f"{radii.min():.2f} to {radii.max():.2f}",
        )


def series(count, shape=(12, 48, 48), step=0.3):
    sizes, drift = np.array([step, PIXEL, PIXEL]), moving.wandering(count, seed=2)
    points, sheet = moving.cell(shape * sizes + 4, 3, 2) - 2, moving.Sheet(*shape[1:])
    light = [sheet.stack(points + shift * sizes, shape[0], step) for shift in drift]
    return np.array(light), drift, tuple(sizes)


def drift():
    light, truth, sizes = series(100)
    start_table(
        f"Drift of up to {np.abs(truth).max():.0f} voxels in {in_words(light.shape)}, 30 photons",
        *("Series", "Error in voxels: RMS", "worst", "RMS of the last 20", "Unmeasured"),
    )
    fading = np.geomspace(1, 0.3, len(light))
    fading[[0, 40, 41, 70]] = 0
    for name, scale in {"Steady": np.ones(len(light)), "Bleaching, 4 blanks": fading}.items():
        raw = moving.counts(light * scale[:, None, None, None], 30)
        stack = io.Stack(raw, "TZYX", voxel_size_um=sizes)
        record = cle_fft.restore(stack, correct_drift=True, **OPTICS).stack.record
        misses = (record["drift_voxels"] - truth)[scale > 0]
        errors = np.linalg.norm(misses - misses[0], axis=1)[1:]
        figures = (np.mean(errors**2) ** 0.5, errors.max(), np.mean(errors[-20:] ** 2) ** 0.5)
        print_row(name, *(f"{figure:.3f}" for figure in figures), record["drift_unmeasured"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", cle_fft.notes.NoteWarning)
    for table in (skew, sphere, drift):
        if table.__name__ in (sys.argv[1:] or [table.__name__]):
            table()
