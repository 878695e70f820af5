"""Computed PSFs, against closed forms, direct integration and real data."""

import numpy as np
import pytest
import tifffile
from scipy import integrate, ndimage, signal, special

from cle_fft import psf
from reference import assert_close

OIL = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
MODELS = {
    "widefield": lambda **options: psf.widefield(**OIL, **options),
    "mismatched": lambda **options: psf.widefield(**OIL, sample_index=1.4, depth_um=4, **options),
    "confocal": lambda **options: psf.confocal(**OIL, excitation_nm=488, **options),
    "vectorial": lambda **options: psf.confocal(**OIL, vectorial=True, **options),
    "spinning_disk": lambda **options: psf.spinning_disk(**OIL, **options),
    "two_photon": lambda **options: psf.two_photon(**OIL, excitation_nm=900, **options),
    "light_sheet": lambda **options: psf.light_sheet(**OIL, sheet_thickness_um=2, **options),
    "gaussian": lambda **options: psf.gaussian(sigma_um=0.15, **options),
}


def airy(wavelength_um, step_um, length):
    y, x = (np.indices((length, length)) - length // 2) * step_um
    v = np.maximum(2 * np.pi * 1.4 / wavelength_um * np.hypot(y, x), 1e-9)
    return (2 * special.j1(v) / v) ** 2


def binned(fine, factor):
    pixels = fine.reshape(len(fine) // factor, factor, -1, factor).sum(axis=(1, 3))
    return pixels / pixels.sum()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [None, (8, 15, 20), (9, 16, 21)])
@pytest.mark.parametrize("ndim", [2, 3])
def test_centred_and_normalised(model, shape, ndim):
    shape = shape and shape[-ndim:]
    point = MODELS[model](voxel_size_um=(0.2, 0.08, 0.06)[-ndim:], shape=shape)
    assert (point.dtype, point.shape) == (np.float32, shape or point.shape)
    assert point.min() >= 0
    assert point.sum() == pytest.approx(1, abs=1e-5)
    assert np.unravel_index(point.argmax(), point.shape) == tuple(n // 2 for n in point.shape)


def test_the_focal_plane_is_the_airy_pattern_integrated_over_pixels():
    point = psf.widefield(**OIL, voxel_size_um=(0.13, 0.13), shape=(15, 15))
    assert_close(point, binned(airy(0.52, 0.13 / 21, 15 * 21), 21), 1e-3)


def test_index_mismatch_against_adaptive_quadrature():
    def on_axis(z):
        def field(p):
            oil, water = (np.sqrt(complex(n**2 - (1.4 * p) ** 2)) for n in (1.515, 1.33))
            return np.exp(2j * np.pi / 0.52 * (z * oil + 3 * (water - oil))) * p

        options = {"points": [1.33 / 1.4], "complex_func": True, "limit": 200}
        return abs(integrate.quad(field, 0, 1, **options)[0]) ** 2

    trials = np.arange(-2, 1, 0.005)
    focus = trials[np.argmax([on_axis(z) for z in trials])]
    expected = np.array([on_axis(focus + 0.2 * n) for n in range(-10, 11)])
    assert focus < -0.3
    options = {"voxel_size_um": (0.2, 0.005, 0.005), "shape": (21, 1, 1)}
    point = psf.widefield(**OIL, sample_index=1.33, depth_um=3, **options)
    assert_close(point.ravel(), expected / expected.sum(), 0.01)


@pytest.mark.parametrize("pinhole_au", [0, 1, 3])
def test_confocal_against_a_cartesian_convolution(pinhole_au):
    step, length = 0.04 / 9, 55 * 9
    distances = np.hypot(*(np.indices((length, length)) - length // 2)) * step
    pinhole = distances <= pinhole_au * 0.61 * 0.52 / 1.4
    detected = signal.fftconvolve(airy(0.52, step, length), pinhole, "same")
    fine = (airy(0.488, step, length) * detected)[15 * 9 : -15 * 9, 15 * 9 : -15 * 9]
    options = {"voxel_size_um": (0.04, 0.04), "shape": (25, 25)}
    point = psf.confocal(**OIL, excitation_nm=488, pinhole_au=pinhole_au, **options)
    assert_close(point, binned(fine, 9), 2e-3)


def focused_by_plane_waves(index, depth, z, x):
    """Add up the electric fields of circularly polarised rays that cross the coverslip."""
    theta = (np.arange(3000)[:, None] + 0.5) / 3000 * np.arcsin(1.4 / 1.515)
    phi = np.arange(48) * 2 * np.pi / 48
    cos, sin = np.cos(theta), 1.515 * np.sin(theta) / index
    bent = np.sqrt(1 - sin**2 + 0j)
    s = 2 * 1.515 * cos / (1.515 * cos + index * bent) * 1j * np.exp(1j * phi)
    p = 2 * 1.515 * cos / (index * cos + 1.515 * bent) * np.exp(1j * phi)
    fields = np.stack(
        [
            p * bent * np.cos(phi) - s * np.sin(phi),
            p * bent * np.sin(phi) + s * np.cos(phi),
            -p * sin,
        ]
    ) * (np.sqrt(cos) * np.sin(theta))
    axial = np.multiply.outer(z - depth, 1.515 * cos[:, 0]) + depth * index * bent[:, 0]
    lateral = np.multiply.outer(x, index * sin * np.cos(phi))
    rings = np.einsum("ctp,xtp->ctx", fields, np.exp(2j * np.pi / 0.52 * lateral))
    return (np.abs(np.exp(2j * np.pi / 0.52 * axial) @ rings) ** 2).sum(axis=0)


@pytest.mark.parametrize(("index", "depth"), [(1.515, 0), (1.33, 0), (1.33, 2)])
def test_vectorial_against_a_sum_of_plane_waves(index, depth):
    trials = np.arange(-1, 0.2, 0.002)
    focus = trials[focused_by_plane_waves(index, depth, trials, np.zeros(1)).argmax()]
    expected = focused_by_plane_waves(
        index, depth, focus + 0.2 * np.arange(-5, 6), 0.08 * np.arange(6)
    )
    options = {"voxel_size_um": (0.2, 0.002, 0.002), "shape": (11, 1, 401), "vectorial": True}
    point = psf.widefield(**OIL, sample_index=index, depth_um=depth, **options)[:, 0, 200::40]
    assert_close(point / point.max(), expected / expected.max(), 4e-3)


def test_vectorial_widths_are_those_of_an_outside_model():
    size = (0.02, 0.01, 0.01)
    point = psf.widefield(**OIL, voxel_size_um=size, shape=(41, 41, 41), vectorial=True)
    assert psf.fwhm(point, voxel_size_um=size) == pytest.approx((0.507, 0.21, 0.21), abs=0.003)


def test_the_other_direction_mirrors_the_psf_about_its_origin():
    options = {"voxel_size_um": (0.2, 0.1, 0.1)}
    toward = MODELS["mismatched"](shape=(11, 9, 9), **options)[:0:-1]
    away = MODELS["mismatched"](shape=(10, 9, 9), z_direction="away", **options)
    assert_close(away, toward / toward.sum(), 1e-4)
    assert np.abs(away[1:] - away[:0:-1]).max() > 0.05 * away.max()


def test_two_photon_is_the_lasers_airy_pattern_squared():
    options = {"na": 1.4, "immersion_index": 1.515, "voxel_size_um": (0.1, 0.1), "shape": (15, 15)}
    expected = binned(airy(0.9, 0.1 / 21, 15 * 21) ** 2, 21)
    for wavelengths in ({"excitation_nm": 900, "wavelength_nm": 520}, {"wavelength_nm": 900}):
        assert_close(psf.two_photon(**options, **wavelengths), expected, 1e-3)
    with pytest.raises(ValueError, match="Give excitation_nm"):
        psf.two_photon(**options, wavelength_nm=520)


def test_a_light_sheet_on_the_axis_is_a_squared_sinc_times_a_gaussian():
    optics = {"na": 0.1, "wavelength_nm": 500, "immersion_index": 1.0, "sheet_thickness_um": 60}
    point = psf.light_sheet(**optics, voxel_size_um=(5, 0.05, 0.05), shape=(41, 1, 1)).ravel()
    z = 5 * np.arange(-20, 21)
    expected = np.sinc(z * 0.1**2 / (2 * 0.5)) ** 2 * np.exp(-4 * np.log(2) * (z / 60) ** 2)
    assert_close(point, expected / expected.sum(), 3e-3)
    thin = psf.light_sheet(**optics | {"sheet_thickness_um": 3}, voxel_size_um=(0.5, 1, 1))
    assert psf.fwhm(thin)[0] == pytest.approx(6, rel=0.02)


@pytest.mark.filterwarnings("ignore:.*coarser than Nyquist")
def test_a_spinning_disk_against_a_cartesian_lattice_of_pinholes():
    optics = {"na": 0.9, "wavelength_nm": 520, "immersion_index": 1.333}
    step, length, radius = 0.04, 601, 0.61 * 0.52 / 0.9
    light = psf.widefield(**optics, voxel_size_um=(3, step, step), shape=(5, length, length))[2:]
    y, x = (np.indices((length, length)) - length // 2) * step
    # The lattice is two rectangular ones. Soft rims give each pinhole its true area.
    cell, disk = np.array([np.sqrt(3), 1]) * 4 * 2 * radius, 0
    for offset in (0.5, 0):
        apart = [((one / n + offset) % 1 - 0.5) * n for one, n in zip((y, x), cell, strict=True)]
        disk = disk + ((radius - np.hypot(*apart)) / step + 0.5).clip(0, 1)
    expected = (light * signal.fftconvolve(light, disk[None], "same")).sum(axis=(1, 2))
    options = {"voxel_size_um": (3, step, step), "shape": (5, length, length), "disk_spacing": 4}
    planes = psf.spinning_disk(**optics, **options)[2:].sum(axis=(1, 2))
    assert planes / planes[0] == pytest.approx(expected / expected[0], rel=0.02)
    assert planes[2] > 0.05 * planes[0]


def test_a_disk_with_distant_pinholes_is_a_confocal():
    options = OIL | {"voxel_size_um": (0.15, 0.05, 0.05), "shape": (9, 21, 21), "vectorial": True}
    assert_close(psf.spinning_disk(**options, disk_spacing=40), psf.confocal(**options), 2e-3)


def test_a_pinhole_removes_out_of_focus_light():
    options = {"voxel_size_um": (0.15, 0.08, 0.08), "shape": (21, 81, 81)}
    wide, narrow = (
        model(**OIL, **options).sum(axis=(1, 2)) for model in (psf.widefield, psf.confocal)
    )
    assert wide[3] > 0.9 * wide[10]
    assert narrow[3] < 0.05 * narrow[10]


def test_gaussian_is_scipys_filter():
    point = psf.gaussian(sigma_um=(0.6, 0.2, 0.3), voxel_size_um=(0.3, 0.1, 0.1))
    impulse = signal.unit_impulse(point.shape, "mid")
    assert_close(point, ndimage.gaussian_filter(impulse, (2, 2, 3), mode="constant"))


@pytest.mark.parametrize(("model", "share"), [("widefield", 0.88), ("confocal", 0.98)])
def test_default_shapes_hold_the_light(model, share):
    voxel_size = (0.2, 0.1, 0.1)
    depth, height, _ = MODELS[model](voxel_size_um=voxel_size).shape
    wider = MODELS[model](voxel_size_um=voxel_size, shape=(depth, 3 * height, 3 * height))
    assert wider[:, height:-height, height:-height].sum() > share
    assert wider[[0, -1]].max() < 0.005 * wider.max()


def test_against_an_independent_programs_psf(data):
    theirs = tifffile.imread(data / "microscopy" / "dapi_psf.tif")
    optics = {"na": 1.45, "wavelength_nm": 461, "immersion_index": 1.512}
    ours = psf.widefield(**optics, voxel_size_um=(0.3, 0.13, 0.13), shape=theirs.shape)
    assert_close(ours[20] / ours.max(), theirs[20] / theirs.max(), 1e-3)
    # Its Born-Wolf model is paraxial in z, which stretches it at this aperture.
    stretch = 2 * (1 - np.sqrt(1 - (1.45 / 1.512) ** 2)) / (1.45 / 1.512) ** 2
    assert psf.fwhm(theirs)[0] / psf.fwhm(ours)[0] == pytest.approx(stretch, rel=0.1)


def test_against_the_width_of_a_real_bead(data):
    voxel_size = (0.3, 0.13, 0.13)
    bead = psf.prepare(tifffile.imread(data / "microscopy" / "widefield_bead_na085.tif"))
    model = psf.widefield(na=0.85, wavelength_nm=520, immersion_index=1, voxel_size_um=voxel_size)
    ratios = np.divide(psf.fwhm(bead), psf.fwhm(model))
    # A real bead has a size and a real lens has flaws, so it can only be wider.
    assert np.all((ratios > 1) & (ratios < 1.35))


@pytest.mark.parametrize("model", [psf.widefield, psf.confocal])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"na": 1.6}, r"na is 1.6.*immersion_index, 1.515"),
        ({"na": 0}, "na is 0"),
        ({"wavelength_nm": 0.52}, "nanometres, not in micrometres"),
        ({"voxel_size_um": (0, 0.1, 0.1)}, "above zero"),
        ({"voxel_size_um": (250, 100, 100)}, "Give it in micrometres"),
        ({"voxel_size_um": (2e-7, 1e-7, 1e-7)}, "Give it in micrometres"),
        ({"voxel_size_um": 0.1}, r"\(z, y, x\) or \(y, x\)"),
        ({"immersion_index": 15.15}, "no refractive index"),
        ({"depth_um": -1}, "depth_um"),
        ({"z_direction": "up"}, '"toward" or "away"'),
        ({"shape": (9, 9)}, "shape must be 3 whole numbers"),
    ],
)
def test_impossible_optics(model, change, message):
    with pytest.raises(ValueError, match=message):
        model(**OIL | {"voxel_size_um": (0.2, 0.1, 0.1)} | change)


def test_coarse_sampling_warns():
    with pytest.warns(RuntimeWarning, match="coarser than Nyquist"):
        psf.widefield(**OIL, voxel_size_um=(2, 0.1, 0.1))
