"""Calibrating on beads that the simulator makes, and restoring with the result."""

import dataclasses
import json

import numpy as np
import pytest
from scipy import ndimage

import cle_fft
from benchmarks.pupils import BEAD_UM, beads_through, errors_in, optics_of
from benchmarks.simulator.acquisition import FLAWS, LENSES
from benchmarks.simulator.optics import image_of_beads
from cle_fft import io
from command_line import errors, run

pytestmark = pytest.mark.usefixtures("in_empty_folder")

GREEN = dataclasses.replace(
    LENSES["widefield"], aberrations=FLAWS["coma and astigmatism"].aberrations
)
RED = dataclasses.replace(GREEN, wavelength=0.62, aberrations=(("spherical", 0.5),))
SHIFT_UM = (0.3, -0.1, 0.13)
TRUE = ({"coma_x": 0.5, "astigmatism_45": 0.5}, {"spherical": 0.5})


def stack_of(images, voxel=GREEN.voxel, **more):
    channels = (io.Channel(name="<GFP>", wavelength_nm=520), io.Channel(wavelength_nm=620))
    optics = {"na": 1.35, "immersion_index": 1.515, "magnification": 60, **more}
    return io.Stack(np.array(images), "CZYX", voxel_size_um=voxel, channels=channels, **optics)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What the command makes of beads in two colours."""
    path = tmp_path_factory.mktemp("calibration")
    beads = stack_of([beads_through(GREEN, 1), beads_through(RED, 1, SHIFT_UM)], z_direction="away")
    io.write(path / "beads.ome.tif", beads)
    outputs = f"-o {path}/scope.json --report {path}/site/scope.html"
    assert run(f"calibrate {path}/beads.ome.tif --bead-size 170nm {outputs}") == 0
    return path


@pytest.fixture
def calibration(folder):
    return cle_fft.Calibration.load(folder / "scope.json")


def test_each_mode_the_shift_and_the_camera_are_found(calibration):
    for channel, true in zip(calibration.channels, TRUE, strict=True):
        for mode in {*channel.aberrations, *true}:
            assert channel.aberrations.get(mode, 0) == pytest.approx(true.get(mode, 0), abs=0.04)
        # Maréchal's approximation.
        strehl = np.exp(-sum(size**2 for size in true.values()))
        assert channel.strehl_ratio == pytest.approx(strehl, abs=0.04)
        assert channel.num_beads == 4
        assert channel.camera[:2] == pytest.approx((100, 2), rel=0.1)
        assert channel.ideal_fwhm_um[2] < channel.bead_fwhm_um[2]
    shift = np.subtract(calibration.channels[1].shift_um, SHIFT_UM) / GREEN.voxel
    assert np.abs(shift).max() < 0.1


def test_the_page_can_be_filed(folder):
    page = (folder / "site/scope.html").read_text()
    for words in ("Strehl ratio 0.6", "rad of coma", "FWHM in theory", "Shift from the first"):
        assert words in page
    assert "&lt;GFP&gt;" in page
    assert "<GFP>" not in page
    assert page.count("<img") == 16


@pytest.mark.parametrize("direction", ["away", "toward"])
def test_channels_line_up_at_another_voxel_size_and_in_either_direction(calibration, direction):
    voxel, random = (0.2, 0.1, 0.1), np.random.default_rng(0)
    place = np.array([[9.0, 20, 20]])
    images = [
        image_of_beads(
            dataclasses.replace(lens, voxel=voxel), place * voxel + shift, 0.3, (19, 40, 40)
        )
        for lens, shift in ((GREEN, 0), (RED, np.array(SHIFT_UM)))
    ]
    images = (
        100 + 2 * random.poisson(3000 * np.array(images)) + random.normal(0, 3, (2, 19, 40, 40))
    )
    images = images if direction == "away" else images[:, ::-1]
    stack = stack_of(images, voxel, z_direction=direction)
    result = cle_fft.restore(stack, calibration=calibration)
    first, second = (
        np.array(ndimage.center_of_mass((channel - 0.1 * channel.max()).clip(0)))
        for channel in result.image
    )
    assert np.all(np.abs(second - first) < (0.2, 0.1, 0.1))
    assert np.all(np.abs(first - place[0]) < 0.25)
    record = result.stack.record
    assert record["background"] == [channel.camera.background for channel in calibration.channels]
    assert "coma" in record["pupil"][0]
    assert record["strehl_ratio"][1] == pytest.approx(
        calibration.channels[1].strehl_ratio, abs=0.01
    )


def test_it_restores_nearly_as_well_as_the_true_psf(calibration):
    found = errors_in(
        "widefield", "spots", "coma and astigmatism", 3000, 5, calibration=calibration
    )
    assert found["own"] < 1.08 * found["true"]
    assert found["own"] < 0.7 * found["nominal"]


def test_it_supplies_the_optics_that_an_image_lacks(folder):
    with pytest.warns(RuntimeWarning, match="no channel near 700 nm"):
        made = cle_fft.psf.make(
            calibration=folder / "scope.json", wavelength=(520, 700), voxel_size=(0.3, 0.1, 0.1)
        )
    green, far_red = made.stack.record["parameters"]["psf"][0]
    assert dict(green["aberrations"])["coma_x"] == pytest.approx(0.5, abs=0.04)
    assert dict(far_red["aberrations"])["spherical"] == pytest.approx(0.5 * 620 / 700, abs=0.04)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"na": 1.2}, "another objective: its NA is 1.35, and the image's 1.2"),
        ({"magnification": 100}, "another objective: its magnification"),
        ({"pinhole": 1}, "of widefield images, and this is a confocal one"),
    ],
)
def test_another_objective_is_refused(calibration, other, words):
    with pytest.raises(ValueError, match=words):
        cle_fft.restore(stack_of(np.ones((2, 8, 16, 16))), calibration=calibration, **other)


def test_stacks_without_a_usable_bead_are_refused(random):
    noise = 100 + random.poisson(20, (21, 64, 64))
    cell = np.pad(np.full((7, 24, 24), 900.0), [(7, 7), (20, 20), (20, 20)])
    bead = image_of_beads(LENSES["widefield"], np.array([[2.5, 2.5, 2.5]]), BEAD_UM, noise.shape)
    for image, words in (
        (noise, "No beads were found"),
        (noise[0], "z stack"),
        ((noise + 20_000 * bead).clip(max=4095).astype(np.uint16), "1 saturated"),
        (noise + ndimage.gaussian_filter(cell, (2, 3, 3)), "No beads? .* usable"),
    ):
        with pytest.raises(ValueError, match=words):
            cle_fft.calibrate(image, **optics_of(GREEN))


def test_files_that_are_no_calibration_are_refused(folder, calibration, tmp_path, capsys):
    stored = json.loads((folder / "scope.json").read_text())
    calibration.save("again.json")
    assert cle_fft.Calibration.load("again.json") == calibration
    with pytest.raises(FileExistsError, match="overwrite=True"):
        calibration.save("again.json")
    (tmp_path / "notepad.json").write_text(json.dumps(stored), "utf-8-sig")
    assert cle_fft.Calibration.load("notepad.json") == calibration
    for text, words in (
        ("beads", "no calibration"),
        ('{"a": 1}', "another program's"),
        (json.dumps(stored | {"format": 2}), "later version"),
        (json.dumps(stored | {"channels": [{}]}), "lacks 'optics'"),
    ):
        (tmp_path / "bad.json").write_text(text)
        assert run(f"restore {folder}/beads.ome.tif -o out.tif --calibration bad.json") == 1
        assert words in errors(capsys.readouterr().err)[0]


@pytest.mark.parametrize(
    ("name", "optics"),
    [
        ("widefield_bead_na085", {"na": 0.85, "immersion": "air", "voxel_size": (0.3, 0.13, 0.13)}),
        (
            "confocal_beads",
            {"na": 1.4, "immersion": "oil", "voxel_size": (0.125, 0.0225, 0.0225), "pinhole": 1},
        ),
    ],
)
def test_real_beads_are_fitted(data, name, optics):
    calibration = cle_fft.calibrate(data / f"microscopy/{name}.tif", wavelength=520, **optics)
    (channel,) = calibration.channels
    measured, fitted = channel.pictures.values()
    assert np.corrcoef(measured.ravel(), fitted.ravel())[0, 1] > 0.96
    assert 0.2 < channel.aberrations["coma_x"] < 0.45
