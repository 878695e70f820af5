"""Models with aberrations, against the simulator's, which shares no code with them."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.pupils import NAMES
from benchmarks.simulator.acquisition import LENSES
from benchmarks.simulator.optics import peak_of, psf_of
from cle_fft import psf

OPTICS = {"na": 1.3, "wavelength_nm": 520, "immersion_index": 1.515, "vectorial": True}
OPTICS["voxel_size_um"] = (0.2, 0.08, 0.08)
MODELS = {
    psf.widefield: {},
    psf.confocal: {"excitation_nm": 488},
    psf.spinning_disk: {},
    psf.two_photon: {"excitation_nm": 920},
    psf.light_sheet: {"sheet_thickness_um": 2},
}


@pytest.mark.parametrize("model", MODELS)
def test_a_faint_aberration_leaves_each_model_as_it_is_and_a_strong_one_is_centred(model):
    options = OPTICS | MODELS[model] | {"shape": (17, 33, 33)}
    plain, faint = model(**options), model(**options, aberrations={"coma_x": 1e-6})
    np.testing.assert_allclose(faint, plain, atol=0.01 * plain.max())
    strong = model(**options, aberrations={"spherical": 0.5, "coma_y": 0.4})
    assert np.unravel_index(strong.argmax(), strong.shape) == (8, 16, 16)
    assert strong.max() < 0.9 * plain.max()
    np.testing.assert_allclose(strong, strong[..., ::-1], atol=1e-3 * strong.max())
    assert np.abs(strong - strong[:, ::-1]).max() > 0.05 * strong.max()


@pytest.mark.parametrize("name", ["widefield", "confocal"])
@pytest.mark.parametrize(
    "modes", [{"spherical": 0.6}, {"coma": 0.4, "astigmatism": -0.3, "trefoil": 0.2}]
)
def test_aberrations_agree_with_the_simulator(name, modes):
    lens = dataclasses.replace(LENSES[name], shape=(15, 31, 31), aberrations=tuple(modes.items()))
    offset = peak_of(lens) / lens.voxel
    expected = ndimage.shift(psf_of(lens), offset.round() - offset, order=5, mode="nearest")
    options = lens.optics | {"shape": lens.shape, "vectorial": True}
    ours = getattr(psf, name)(**options, aberrations={NAMES[n]: v for n, v in modes.items()})

    def distance(values):
        return np.linalg.norm(values / values.sum() - expected) / np.linalg.norm(expected)

    assert distance(ours) < 0.07
    assert distance(getattr(psf, name)(**options)) > 0.25


def test_the_other_direction_mirrors_an_aberrated_psf():
    options = OPTICS | {"shape": (11, 21, 21), "aberrations": {"spherical": 0.4, "coma_x": 0.3}}
    toward, away = psf.widefield(**options), psf.widefield(**options, z_direction="away")
    np.testing.assert_allclose(away, toward[::-1], atol=1e-4 * toward.max())


def test_apodisation_widens_the_psf():
    plain, dimmed = (psf.fwhm(psf.widefield(**OPTICS, apodisation=size)) for size in (0, 1))
    assert np.all(np.divide(dimmed, plain) > 1.03)


def test_oil_into_water_is_at_most_half_as_wide_again():
    options = OPTICS | {"na": 1.35}
    matched = psf.widefield(**options).shape
    assert psf.widefield(**options, sample_index=1.333, depth_um=10).shape[-1] <= 1.5 * matched[-1]


@pytest.mark.parametrize(
    ("aberrations", "words"),
    [
        ({"coma": 0.3}, "no aberration 'coma'.*coma_x"),
        ({"spherical": 60}, "radians"),
        ({"spherical": np.nan}, "radians"),
        (0.6, "mapping"),
    ],
)
def test_bad_aberrations_are_refused(aberrations, words):
    with pytest.raises((ValueError, TypeError), match=words):
        psf.widefield(**OPTICS, aberrations=aberrations)
