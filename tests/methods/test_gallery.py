"""What can be measured in the pictures of `make gallery`: `restore` on real microscopes' files."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage, signal

import cle_fft
from benchmarks import gallery

pytestmark = pytest.mark.usefixtures("cpu_engine")


@pytest.fixture
def restored(data, tmp_path):
    return lambda name: gallery.restored(name, data, tmp_path)


def turns(means):
    """Count the planes whose mean stands out from both neighbours' by a tenth."""
    steps = np.diff(np.log(means))
    return int(
        np.sum((steps[1:] * steps[:-1] < 0) & (np.minimum(abs(steps[1:]), abs(steps[:-1])) > 0.1))
    )


def test_a_bead_is_one_spot_with_its_nominal_psf(restored):
    ((_, image),), outcome = restored("widefield_bead")
    assert np.sum((image == ndimage.maximum_filter(image, 3)) & (image > 0.02 * image.max())) <= 2
    assert turns(image.mean(axis=(1, 2))) <= 1
    assert outcome.record["stop_reasons"] == ["plateau"]
    assert outcome.record["misfit"][0] > 3


def test_a_nucleus_has_no_slabs(restored):
    ((_, image),), _ = restored("dapi")
    means = image.mean(axis=(1, 2))
    assert max(means[0], means[-1]) < min(1.15 * means[[0, 3, -4, -1]].max(), 0.2 * means.max())
    assert means[0] < means[9]
    assert means[-1] < means[-10]


def test_lines_are_hardly_more_beaded_than_deconvolve_leaves_them(restored, data):
    ((raw, image),), _ = restored("lines")
    psf = tifffile.imread(data / "microscopy" / "confocal_psf.tif")
    plain = cle_fft.deconvolve(raw, psf, background=1).image

    def beading(plane):
        lines = signal.find_peaks(plane.mean(axis=0), prominence=0.1 * plane.mean(axis=0).max())[0]
        assert len(lines) == 4
        return np.mean(plane[:, lines].std(axis=0) / plane[:, lines].mean(axis=0))

    assert beading(image[10, 10:-10]) < 1.03 * beading(plain[10, 10:-10])


@pytest.mark.parametrize("name", ["toxoplasma", "cell_discoverer"])
def test_deconvolved_files_are_passed_on(restored, name):
    pairs, outcome = restored(name)
    assert all(np.array_equal(*pair) for pair in pairs)
    assert outcome.record["stop_reasons"] == ["unchanged"] * 2


def test_spheres_above_a_black_level_get_no_rim(restored, tmp_path):
    pairs, outcome = restored("cluster")
    assert outcome.record["black_level"] == [0, 0]
    raw, image = pairs[1]
    z = raw.sum(axis=(1, 2)).argmax()
    depth = ndimage.distance_transform_edt(raw[z] > raw[z].max() / 2)
    assert image[z][(depth > 1) & (depth < 3)].mean() < 1.05 * image[z][depth >= 3].mean()
    gallery.draw(pairs, outcome, tmp_path / "cluster.png")
    assert (tmp_path / "cluster.png").read_bytes().startswith(b"\x89PNG")
