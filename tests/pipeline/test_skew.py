"""Skewed light sheets: restored as they were acquired, and returned as cle's deskew_y would."""

import dataclasses
import functools
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import cle_fft
import reference
from benchmarks.geometry import deskewed, shell_in
from benchmarks.simulator import moving
from benchmarks.simulator.moving import OPTICS, PIXEL, StageScan
from cle_fft import batch, io, options, pipeline
from cle_fft._methods.adaptive import penalty
from cle_fft._methods.adaptive.frame import Exposure, started
from cle_fft._pipeline.deskew import deskew
from command_line import computed_tiles, run

pytestmark = pytest.mark.usefixtures("cpu_engine", "in_empty_folder")
STEP, RADIUS = 0.35, 8
SIZES = (STEP, PIXEL, PIXEL)
FLAGS = "--na 1 --wavelength 520 --immersion water --sheet-thickness 1.2 --no-vectorial"


def skewed(values, degrees, axes="ZYX"):
    return io.Stack(values, axes, voxel_size_um=SIZES, skew_degrees=degrees)


@functools.cache
def sphere(degrees):
    """Return the raw planes, and where the sphere belongs."""
    scan = StageScan((30, 56, 32), STEP, degrees)
    centre = np.array(scan.volume) / 2 + [0.3, -0.4, 0.2]
    return moving.counts(scan.light(moving.sphere(centre * PIXEL, RADIUS * PIXEL)), 300), centre


@functools.cache
def bead(degrees, step=STEP, offset=0.0):
    """With no angle, the step is along the detection axis."""
    sheet, angle = moving.Sheet(71, 31), np.radians(degrees or 90)
    travel = (np.arange(-8, 9)[:, None] + offset) * step * np.sign(angle)
    points = travel * [np.sin(abs(angle)), -np.cos(angle), 0] + [0, 35 * PIXEL, 15 * PIXEL]
    return np.array([sheet.plane(point[None]) for point in points])


def assert_psf_is(expected, image, tolerance, **given):
    (part,) = pipeline.Pipeline(options.RestoreOptions(**given)).plan([image]).parts
    found = part.method.kernel
    spare = np.subtract(expected.shape, found.shape) // 2
    found = np.pad(found, np.transpose([spare.clip(0)] * 2))
    expected = np.pad(expected, np.transpose([(-spare).clip(0)] * 2))
    assert np.abs(found / found.max() - expected / expected.max()).max() < tolerance


@pytest.mark.parametrize("degrees", [31.8, 60])
def test_the_convention_is_that_of_deskew_y(random, degrees):
    raw = 1 + random.random((14, 25, 6), np.float32)
    ours = deskew(skewed(raw, degrees))
    theirs, values = deskewed(raw, StageScan(raw.shape, STEP, degrees)), ours.data[()]
    assert (ours.voxel_size_um, ours.skew_degrees) == ((PIXEL,) * 3, None)
    # cle leaves out a rim that only one of two planes shows.
    assert 0.8 * np.count_nonzero(values) < np.count_nonzero(theirs)
    reference.assert_close(np.where(theirs > 0, values, 0), theirs, 1e-4)
    assert values[values > 0].min() > 0.999
    assert np.array_equal(ours.data[3:9:2, 11:30, 2], values[3:9:2, 11:30, 2])
    reference.assert_close(deskew(skewed(raw[::-1], -degrees)).data[()], values, 1e-5)


@pytest.mark.parametrize(("command", "degrees"), [("restore", 31.8), ("deconvolve", -31.8)])
def test_a_sphere_comes_out_round_and_in_its_place(command, degrees):
    raw, centre = sphere(degrees)
    call = functools.partial(getattr(cle_fft, command), background=100, **OPTICS)
    result = call(skewed(raw, degrees))
    found, radii = shell_in(result.image, centre, RADIUS)
    assert np.linalg.norm(found - centre) < 0.2
    assert np.abs(radii - RADIUS).max() < 0.4
    assert (result.stack.voxel_size_um, result.stack.skew_degrees) == ((PIXEL,) * 3, None)
    assert np.array_equal(call(raw, skew=degrees, voxel_size=SIZES).image, result.image)


def test_zero_overrides_the_file_and_a_convolution_keeps_the_skew():
    raw = sphere(31.8)[0]
    upright = cle_fft.deconvolve(skewed(raw, 31.8), skew=0, iterations=1, **OPTICS).stack
    expected = cle_fft.deconvolve(skewed(raw, None), iterations=1, **OPTICS)
    assert np.array_equal(upright.data, expected.image)
    assert (upright.skew_degrees, upright.record["parameters"]["skew"]) == (None, 0)
    blur = pipeline.Pipeline(options.ConvolveOptions(kernel=np.ones((1, 3, 3))))
    assert blur(skewed(raw, 31.8)).stack.skew_degrees == 31.8


def test_every_psf_becomes_the_image_of_a_scanned_point():
    degrees = -31.8
    check = functools.partial(assert_psf_is, bead(degrees), skewed(sphere(31.8)[0], degrees))
    check(0.02, **OPTICS)
    check(0.02, psf=bead(degrees))
    check(0.02, psf=bead(0, STEP * np.sin(np.radians(31.8))))
    check(0.02, psf=io.Stack(bead(0, 0.25), "ZYX", voxel_size_um=(0.25, PIXEL, PIXEL)))
    check(0.03, psf=skewed(bead(-degrees), -degrees))
    check(0.03, psf=bead(-degrees), psf_skew=-degrees)
    # A raw bead between two planes.
    check(0.08, psf=moving.counts(bead(degrees, offset=0.4), 3000))
    with pytest.raises(ValueError, match="Check the sign of skew"):
        check(1, psf=bead(-degrees))


def test_an_upright_image_gets_a_skewed_psf_upright():
    image = io.Stack(sphere(31.8)[0], "ZYX", voxel_size_um=(0.25, PIXEL, PIXEL))
    assert_psf_is(bead(0, 0.25), image, 0.02, psf=skewed(bead(31.8), 31.8))


def test_one_psf_is_sheared_anew_for_another_step():
    for step in (0.35, 0.3):
        image = dataclasses.replace(
            skewed(sphere(31.8)[0], 31.8), voxel_size_um=(step, PIXEL, PIXEL)
        )
        assert_psf_is(bead(31.8, step), image, 0.08, psf=bead(0, 0.17))


@pytest.mark.parametrize(("engine", "lean"), [("cpu", -6), ("gpu", 2)], indirect=["engine"])
def test_the_penalty_follows_the_psfs_lean(engine, random, monkeypatch, lean):
    """With each plane moved back by whole rows, the same problem is an upright one."""
    monkeypatch.setattr(penalty, "_BAND_VOXELS_PER_CORE", 1)

    def moved(planes, rows):
        middle = len(planes) // 2
        return np.array([np.roll(plane, (n - middle) * rows, 0) for n, plane in enumerate(planes)])

    def iterated(photons, psf):
        with started(Exposure(np.float32(photons)), np.float32(psf), 1) as run:
            for _ in range(8):
                run.iterate()
            return run.finish().get()

    psf = np.pad(reference.gaussian(1.3, (3, 5, 5)), [(0, 0), (6, 6), (0, 0)])
    scene = np.exp(8 * ndimage.gaussian_filter(random.normal(size=(7, 160, 14)), 1.5))
    photons = random.poisson(20 * scene)
    sheared = iterated(moved(photons, lean), moved(psf, lean))
    reference.assert_close(
        moved(sheared, -lean)[:, 60:100], iterated(photons, psf)[:, 60:100], 2e-3
    )


def test_the_command_plans_resumes_and_reports(monkeypatch, capsys):
    raw, centre = sphere(-31.8)
    io.write("in.ome.tif", skewed(raw, None))
    line = f"restore in.ome.tif -o out.zarr --skew -31.8 {FLAGS} --tile-shape 15 56 32"
    assert run(f"{line} --dry-run") == 0
    assert (
        "Deskewed by -31.8 degrees to 30x143x32, voxel size 0.11x0.11x0.11"
        in capsys.readouterr().out
    )
    tiles = computed_tiles(monkeypatch)
    tiles.stop_at = 1
    assert run(line) == 130
    assert run(f"{line.replace('-31.8', '-30')} --resume") != 0
    assert run(f"{line} --resume --report page.html") == 0
    assert run(f"{line} --resume --report picture.png") == 0
    result, page = io.read("out.zarr"), Path("page.html").read_text()
    assert (len(tiles), result.data.shape, result.voxel_size_um) == (2, (30, 143, 32), (PIXEL,) * 3)
    assert np.linalg.norm(shell_in(result.data, centre, RADIUS)[0] - centre) < 0.2
    assert ">Fits" in page
    assert "then deskewed" in page
    assert "FWHM z 0.7" in page


def test_a_wide_volume_is_deskewed_and_aligned_within_the_memory(random):
    """One plane of the result would take all of it."""
    scene = ndimage.gaussian_filter(random.random((170, 4, 1010), np.float32), (0, 1, 2))
    light = io.Channel(mode="BrightField")
    stack = skewed(np.stack([scene[..., 3:-7], scene[..., :-10]]), 31.8, "TZYX")
    stack = dataclasses.replace(stack, channels=(light,))
    given = {"correct_drift": True, "memory": "2MiB"}
    cle_fft.deconvolve(
        dataclasses.replace(stack, data=stack.data[:, :9]), output="warm.tif", **given
    )
    tracemalloc.start()
    try:
        result = cle_fft.deconvolve(stack, output="out.ome.tif", **given)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 << 20 < 4 * np.prod(result.image.shape[-2:])
    assert np.allclose(result.stack.record["drift_voxels"][1], (0, 0, 3), atol=0.05)
    assert np.array_equal(io.read("out.ome.tif").data[0], deskew(stack).data[0])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"skew": 0.55}, "Give 2 to 90 degrees"),
        ({"skew": -120}, "Give 2 to 90 degrees"),
        ({"voxel_size": None}, "needs its voxel_size, with the stage's step"),
        ({"image": np.ones((9, 9)), "voxel_size": (1, 1)}, "skew needs a Z axis"),
        ({"sample_index": 1.4}, "planes that lie along the coverslip"),
        ({"mode": None, "sheet_thickness": None}, "light-sheet PSF, add sheet_thickness"),
        ({"psf_skew": 30}, "no effect without psf"),
    ],
)
def test_bad_arguments(given, message):
    usual = {"image": np.ones((9, 9, 9)), "skew": 30, "voxel_size": SIZES, **OPTICS}
    with pytest.raises(ValueError, match=message):
        cle_fft.restore(**usual | given)


def test_a_batch_takes_the_skew_too():
    np.save("in.npy", sphere(31.8)[0])
    given = {"skew": 31.8, "voxel_size": SIZES, "iterations": 2, "dtype": "uint16", **OPTICS}
    batch.deconvolve("in.npy", "out.tif", axes="ZYX", memory="64MiB", **given)
    expected = cle_fft.deconvolve(sphere(31.8)[0], **given).image
    assert np.array_equal(io.read("out.tif").data, expected)
