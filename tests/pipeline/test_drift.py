"""Measuring and removing drift, and shifting a lazy stack."""

from pathlib import Path

import numpy as np
import pytest
from scipy import fft, ndimage

import cle_fft
import reference
from benchmarks.geometry import series
from benchmarks.simulator import moving
from benchmarks.simulator.moving import OPTICS, PIXEL, StageScan
from cle_fft import io, notes
from cle_fft._pipeline.drift import measure_drift
from cle_fft._pipeline.shifting import shifted
from command_line import PSF, computed_tiles, run

pytestmark = pytest.mark.usefixtures("cpu_engine", "in_empty_folder")


def texture(random, shape):
    smooth = ndimage.gaussian_filter(random.normal(size=shape), 2, mode="wrap")
    return np.exp(0.8 * smooth / smooth.std())


def moved(scene, shift, margin=16):
    """Shift it exactly, and cut off what wraps around."""
    whole = fft.ifftn(ndimage.fourier_shift(fft.fftn(scene), shift)).real
    return whole[(slice(margin, -margin),) * scene.ndim].clip(0)


def measured(frames, memory=1 << 29):
    with notes.collecting():
        stack = io.Stack(np.float32(frames), "T" + "ZYX"[4 - np.ndim(frames) :])
        return measure_drift(stack, memory).record


def test_a_shift_keeps_the_light_and_invents_nothing(random):
    values = np.zeros((2, 2, 12, 20, 20), np.float32)
    values[..., 4:8, 6:14, 6:14] = random.random((2, 2, 4, 8, 8)) ** 6
    shifts = random.uniform(-3, 3, (2, 2, 3))
    lazy = shifted(io.Stack(values, "TCZYX"), shifts).data
    result = lazy[()]
    for frame in np.ndindex(2, 2):
        before, after = values[frame], result[frame]
        assert 0 <= after.min() <= after.max() <= before.max()
        assert after.sum() == pytest.approx(before.sum(), rel=1e-5)
        distance = np.subtract(ndimage.center_of_mass(after), ndimage.center_of_mass(before))
        assert np.allclose(distance, shifts[frame], atol=0.05)
    assert np.array_equal(lazy[1, :, 3:9:2, 7, 5:11], result[1, :, 3:9:2, 7, 5:11])
    edge = shifted(io.Stack(np.repeat([[1.0] * 5 + [9] * 5], 2, 0), "YX"), (0, 0.4)).data[0]
    assert np.allclose(edge, [1] * 5 + [5.8] + [9] * 4)


def test_whole_shifts_copy_and_others_blur_less_than_linear_ones(random):
    scene = texture(random, (80, 80))
    stack = io.Stack(np.float32(moved(scene, (0, 0))), "YX")
    for shift in ((3, -5), (0, 0), (60, 0)):
        assert np.array_equal(
            shifted(stack, shift).data[()], ndimage.shift(stack.data, shift, order=0)
        )
    ours, linear = (
        shifted(stack, (0.5, -1.3)).data[()],
        ndimage.shift(stack.data, (0.5, -1.3), order=1),
    )
    errors = [np.std((one - moved(scene, (0.5, -1.3)))[3:-3, 3:-3]) for one in (ours, linear)]
    assert errors[0] < 0.7 * errors[1]


def test_all_channels_get_one_shift_and_a_blank_frame_throws_nothing():
    light, drift, sizes = series(6, (10, 32, 32))
    light = light * (np.arange(6) != 3)[:, None, None, None]
    raw = np.stack([moving.counts(light, 30, seed) for seed in range(2)], axis=1)
    stack = io.Stack(raw, "TCZYX", voxel_size_um=sizes)
    with pytest.warns(notes.NoteWarning, match="drift of 1 time point.*from 3 on"):
        result = cle_fft.restore(stack, correct_drift=True, **OPTICS)
    record = result.stack.record
    found = np.array(record["drift_voxels"])
    assert np.linalg.norm(np.delete(found - drift, 3, 0), axis=1).max() < 0.2
    assert np.allclose(found[3], (found[2] + found[4]) / 2, atol=2e-3)
    assert (record["drift_unmeasured"], record["parameters"]["correct_drift"]) == ([3], True)
    plain = cle_fft.restore(stack, **OPTICS).stack
    assert np.array_equal(result.image, shifted(plain, -found[:, None]).data[()])
    assert np.abs(measured(result.image[:, 1, 2:-2, 3:-3, 3:-3])["drift_voxels"]).max() < 0.2


def test_errors_do_not_add_up_and_the_specimen_may_leave_the_field(random):
    scene = texture(random, (288, 288))
    drift = np.cumsum(random.normal((0.9, -0.5), 0.4, (100, 2)), axis=0)
    drift -= drift[0]
    frames = [random.poisson(10 * moved(scene, shift, 112)) for shift in drift]
    assert np.abs(measured(frames)["drift_voxels"] - drift).max() < 0.2


def test_a_specimen_that_changes_entirely_is_followed(random):
    scenes, drift = [texture(random, (160, 160)) for _ in range(4)], moving.wandering(40, 1)[:, 1:]
    shares = [np.interp(np.linspace(0, 3, 40), range(4), own) for own in np.eye(4)]
    frames = [
        moved(*pair) for pair in zip(np.tensordot(shares, scenes, (0, 0)), drift, strict=True)
    ]
    record = measured(frames)
    assert np.abs(record["drift_voxels"] - drift).max() < 0.3
    assert record["drift_unmeasured"] == []


def test_blank_and_foreign_frames_at_the_start_and_in_a_row(random):
    scene, drift = texture(random, (96, 96)), random.uniform(-4, 4, (12, 2))
    frames = np.array([moved(scene, shift) for shift in drift])
    frames[[0, 5]], frames[[1, 6, 7, 8]] = 0, 0.01 * random.random((4, 64, 64))
    frames[9] = texture(random, (64, 64))
    record, kept = measured(frames), [2, 3, 4, 10, 11]
    assert record["drift_unmeasured"] == [0, 1, 5, 6, 7, 8, 9]
    assert np.allclose(np.array(record["drift_voxels"])[kept], drift[kept] - drift[2], atol=0.1)
    assert not np.any(measured(np.zeros((3, 2, 9, 9)))["drift_voxels"])


def test_a_large_frame_is_measured_in_parts(random):
    scene, drift = texture(random, (56, 128, 160)), [(0, 0, 0), (2.4, -11.3, 7.6)]
    frames = [moved(scene, shift) for shift in drift]
    assert np.allclose(measured(frames, memory=1 << 20)["drift_voxels"], drift, atol=0.1)


def test_a_direction_without_structure_gets_no_shift(random):
    plane = texture(random, (80, 80))
    frames = [np.stack([moved(plane, shift)] * 5) for shift in ((0, 0), (1.5, -2.2))]
    frames = random.poisson(np.multiply(frames, 300))
    assert np.allclose(measured(frames)["drift_voxels"][1], (0, 1.5, -2.2), atol=0.1)


def test_the_drift_of_a_skewed_series_is_that_of_its_volume():
    degrees = -31.8
    scan, drift = StageScan((24, 48, 32), 0.35, degrees), np.array([(0, 0, 0), (1.3, -4.6, 0.7)])
    points = moving.cell(np.multiply(scan.volume, PIXEL), 4, density=4)
    raw = moving.counts(np.array([scan.light(points + shift * PIXEL) for shift in drift]), 100)
    stack = io.Stack(raw, "TZYX", voxel_size_um=(0.35, PIXEL, PIXEL), skew_degrees=degrees)
    result = cle_fft.restore(stack, correct_drift=True, **OPTICS)
    assert np.allclose(result.stack.record["drift_voxels"], drift, atol=0.2)
    assert np.corrcoef(result.image[:, 3:-3, 45:-45, 3:-3].reshape(2, -1))[0, 1] > 0.9


def test_the_command_plans_resumes_and_reports(random, monkeypatch, capsys):
    grains, drift = 20 * random.random((128, 128)) ** 20, [(0, 0), (2.5, -1)]
    scene = reference.convolve(grains, PSF, "nearest")
    frames = np.uint16([100 + random.poisson(100 * moved(scene, shift)) for shift in drift])
    io.write("in.ome.tif", io.Stack(frames, "TYX"))
    np.save("psf.npy", PSF)
    line = "restore in.ome.tif -o out.ome.tif --psf psf.npy --correct-drift"
    assert run(f"{line} --dry-run") == 0
    assert "drift of 2 time points" in capsys.readouterr().out
    tiles = computed_tiles(monkeypatch)
    tiles.stop_at = 1
    assert run(line) == 130
    assert run(f"{line} --resume --report page.html") == 0
    result, page = io.read("out.ome.tif"), Path("page.html").read_text()
    assert len(tiles) == 2
    assert np.allclose(result.record["drift_voxels"], drift, atol=0.1)
    assert np.array_equal(result.data, cle_fft.restore(frames, PSF, correct_drift=True).image)
    assert ">Fits" in page
    assert "Drift was measured" in page
    assert run(f"{line.removesuffix('--correct-drift')} --resume") != 0


def test_it_needs_time_points():
    with pytest.raises(ValueError, match="correct_drift needs a T axis, and the image has YX 9x9"):
        cle_fft.restore(np.ones((9, 9)), PSF, correct_drift=True)
