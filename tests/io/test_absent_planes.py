"""What a file never measured stays out of the fit."""

import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import cle_fft
import files
import psf_choice
from cle_fft import batch, io, notes

pytestmark = pytest.mark.usefixtures("cpu_engine", "in_empty_folder")
PSF = ndimage.gaussian_filter(np.pad([[[1.0]]], 3), 1, mode="constant")


@pytest.fixture
def image(random):
    scene = 2e4 * (random.random((2, 7, 24, 24)) < 0.01) + 200
    return random.poisson(ndimage.gaussian_filter(scene, (0, 1, 1, 1))).astype(np.uint16)


def read(path, **options):
    with pytest.warns(RuntimeWarning, match="lacks|stopped early"):
        return io.read(path, **options)


def written(kind, image, absent):
    held = [place for place in np.ndindex(image.shape[:2]) if place not in absent]
    if kind == "ome":
        return files.ome_set(Path(), image, absent)
    if kind == "micro_manager":
        return files.micro_manager(Path(), image[None, None], absent)[0]
    if kind == "ndtiff":
        files.ndtiff(Path("a"), [(image[c, z], {"channel": c, "z": z}) for c, z in held])
        return Path("a")
    files.czi(Path("a.czi"), [(image[c, z], 0, {"C": c, "Z": z}) for c, z in held])
    return Path("a.czi")


@pytest.mark.parametrize("kind", ["ome", "micro_manager", "ndtiff", "czi"])
def test_a_channel_taken_in_the_middle_plane_only_is_copied(kind, image):
    path = written(kind, image, absent := [(1, z) for z in range(7) if z != 3])
    image[tuple(np.transpose(absent))] = 0
    stack = read(path)
    np.testing.assert_array_equal(stack.data, image)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack.valid))[()], image > 0)
    expected = cle_fft.deconvolve(image[0], PSF, iterations=3).image
    for name, channel in (("all.tif", None), ("first.tif", 0)):
        (outcome,) = batch.deconvolve(path, name, psf=PSF, iterations=3, channel=channel)
        assert outcome.status == "written", outcome.summary
    np.testing.assert_allclose(io.read("first.tif").data, expected, rtol=1e-4)
    np.testing.assert_allclose(io.read("all.tif").data, [expected, image[1]], rtol=1e-4)


def test_restore_does_the_full_channels_beside_it(image):
    path = written("ome", image, [(1, z) for z in range(7) if z != 3])
    (outcome,) = batch.restore(path, "out.tif", psf=PSF, max_iterations=5, report="page.html")
    result = io.read("out.tif").data
    assert result[0].max() > 1.2 * image[0].max()
    np.testing.assert_array_equal(result[1, 3], image[1, 3])
    assert outcome.record["parameters"]["psf"][0][1] == {"model": "lone_plane"}
    assert "Taken in one plane only" in Path("page.html").read_text()


@pytest.mark.parametrize("kind", ["ome", "ndtiff", "czi"])
def test_a_slice_that_every_channel_lacks_keeps_its_room(kind, image):
    stack = read(written(kind, image, [(0, 2), (1, 2)]))
    assert stack.valid[0, :, 0, 0].tolist() == [z != 2 for z in range(7)]
    np.testing.assert_array_equal(stack.data[:, 3:], image[:, 3:])


@pytest.mark.parametrize(
    ("command", "options"),
    [("deconvolve", {"iterations": 5}), ("restore", {"max_iterations": 5, "background": 0})],
)
def test_offset_channels_and_an_absent_plane_join_the_users_mask(command, options, image):
    tiles = [
        (image[c, z], 6 * c, {"C": c, "Z": z}) for c, z in np.ndindex(2, 7) if (c, z) != (1, 4)
    ]
    files.czi(Path("a.czi"), tiles)
    stack, mask = read("a.czi"), np.ones((24, 30), bool)
    mask[3, 9:12] = False
    measured = np.zeros((2, 7, 24, 30), bool)
    measured[0, ..., :24] = measured[1, ..., 6:] = True
    measured[1, 4] = False
    np.testing.assert_array_equal(stack.valid[()], measured)
    getattr(batch, command)("a.czi", "out.tif", psf=PSF, mask=mask, channel=[1, 0], **options)
    result = io.read("out.tif").data[::-1]
    with notes.collecting():
        for c in range(2):
            masked = getattr(cle_fft, command)(
                stack.data[c], PSF, mask=mask & measured[c], **options
            )
            np.testing.assert_allclose(result[c], masked.image * measured[c], rtol=1e-3, atol=0.01)


@pytest.mark.parametrize("command", ["deconvolve", "restore"])
def test_a_time_point_that_is_wholly_absent_is_zero(command, image):
    tiles = [(image[t // 2, z], 0, {"T": t, "Z": z}) for t in (0, 2) for z in range(7)]
    files.czi(Path("a.czi"), tiles)
    (outcome,) = getattr(batch, command)("a.czi", "out.tif", psf=PSF, max_iterations=4)
    assert outcome.status == "written", outcome.summary
    assert io.read("out.tif").data.any(axis=(1, 2, 3)).tolist() == [True, False, True]


@pytest.mark.parametrize("command", ["deconvolve", "restore"])
@pytest.mark.parametrize("lone", [0, 1])
def test_a_position_that_was_stopped_after_one_plane(command, lone, image):
    places = [(p, z) for p, z in np.ndindex(2, 7) if p != lone or not z]
    files.ndtiff(Path("a"), [(image[p, z], {"position": p, "z": z}) for p, z in places])
    options = {"psf": PSF, "max_iterations": 5, "tile_shape": (7, 12, 24)}
    (outcome,) = getattr(batch, command)("a", "out.ome.tif", **options)
    assert outcome.status == "written", outcome.summary
    np.testing.assert_array_equal(io.read("out.ome.tif", position=lone).data[0], image[lone, 0])
    assert io.read("out.ome.tif", position=1 - lone).data.max() > 1.1 * image[1 - lone].max()


def test_a_lone_plane_needs_no_optics(image):
    stack = read(written("ome", image, [(1, z) for z in range(7) if z != 3]))
    channels = (io.Channel(wavelength_nm=520), io.Channel(name="marker"))
    optics = {"na": 1.2, "immersion": "water", "voxel_size": (0.3, 0.1, 0.1)}
    choice = psf_choice.choose(dataclasses.replace(stack, channels=channels), **optics)
    assert [kernel.description["model"] for kernel in choice.kernels] == ["widefield", "lone_plane"]
    assert choice.stack.channels == channels


def test_a_set_that_lacks_a_file_is_still_refused(image):
    path = files.ome_set(Path(), image, [(1, 0)])
    Path("c1.ome.tif").unlink()
    with pytest.raises(ValueError, match=r"c1\.ome\.tif of its set is missing\. Put all"):
        io.read(path)


def test_an_nd2_frame_that_is_absent(data):
    content = (data / "vendor/cluster.nd2").read_bytes()
    Path("a.nd2").write_bytes(content.replace(b"ImageDataSeq|13!", b"ImageDataSeX|13!"))
    stack, whole = read("a.nd2"), io.read(data / "vendor/cluster.nd2")
    assert np.argwhere(~stack.valid[:, :, :, 0, 0]).tolist() == [[1, 0, 3], [1, 1, 3]]
    np.testing.assert_array_equal(stack.data, whole.data * stack.valid[()])
