"""From a stack to a stack: the one call behind the command, the batch and the widgets."""

import dataclasses
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

import cle_fft
import reference
from acquisitions import blurred, camera, widefield
from cle_fft import batch, io, notes, options, pipeline
from command_line import PSF, computed_tiles, plane, run

pytestmark = pytest.mark.usefixtures("cpu_engine", "in_empty_folder")
OPTICS = {"na": 1.4, "immersion_index": 1.515, "voxel_size_um": (0.25, 0.1, 0.1)}


@pytest.fixture
def stack():
    frames = [camera(60 * blurred("blobs", (8, 32, 36), widefield(), n), seed=n) for n in range(3)]
    channels = (
        io.Channel(wavelength_nm=520),
        io.Channel(name="DIA"),
        io.Channel(wavelength_nm=600),
    )
    return io.Stack(np.uint16(frames), "CZYX", channels=channels, origin_um=(1, 2, 3), **OPTICS)


@pytest.mark.parametrize("command", ["restore", "deconvolve"])
def test_the_call_the_batch_and_the_command_agree(stack, command):
    io.write("in.ome.tif", stack)
    assert run(f"{command} in.ome.tif -o command.ome.tif --background 100") == 0
    (outcome,) = getattr(batch, command)("in.ome.tif", "batch.zarr", background=100)
    expected = io.read("command.ome.tif")
    assert np.array_equal(io.read("batch.zarr").data, expected.data)
    for lazy in (False, True):
        given = io.read("in.ome.tif", lazy=lazy)
        result = getattr(cle_fft, command)(given, background=100, source="in.ome.tif")
        assert np.array_equal(result.image, expected.data)
        assert result.stack.record == expected.record == outcome.record
        assert result.notes == outcome.notes
    assert list(result.num_iterations) == expected.record["iterations"]
    assert result.num_iterations[1] is None
    assert np.array_equal(result.image[1], stack.data[1])

    io.write("call.ome.tif", result.stack)
    again = io.read("call.ome.tif")
    assert (again.origin_um, again.channels, again.na) == ((1, 2, 3), expected.channels, 1.4)
    assert again.record == expected.record


def test_options_override_the_metadata_and_estimates_repeat_the_run(stack):
    first = cle_fft.restore(stack, channel=[2, 0], na=1.3, wavelength=(610, 530))
    assert [channel.wavelength_nm for channel in first.stack.channels] == [610, 530]
    assert first.stack.record["parameters"]["psf"][0][0]["na"] == first.stack.na == 1.3
    found = {"background": first.background, "gain": first.gain}
    again = cle_fft.restore(stack, channel=[2, 0], na=1.3, wavelength=(610, 530), **found)
    assert np.array_equal(again.image, first.image)


def test_an_array_takes_the_optics_as_options(stack):
    optics = {"na": 1.4, "immersion": "oil", "voxel_size": (0.25, 0.1, 0.1), "wavelength": 520}
    result = cle_fft.deconvolve(stack.data[0], iterations=3, **optics)
    assert np.array_equal(result.image, cle_fft.deconvolve(stack.channel(0), iterations=3).image)
    assert (result.stack.axes, result.stack.voxel_size_um) == ("ZYX", (0.25, 0.1, 0.1))


def test_a_result_can_go_straight_to_a_file(random):
    stack = io.Stack(plane(random, 64), "YX").lazy()
    result = cle_fft.deconvolve(stack, PSF, iterations=4, output="out.zarr", tile_shape=(32, 64))
    assert not isinstance(result.image, np.ndarray)
    assert np.array_equal(result.image.compute(), io.read("out.zarr").data)
    with pytest.raises(FileExistsError, match="add overwrite"):
        cle_fft.deconvolve(stack, PSF, iterations=4, output="out.zarr")
    with pytest.raises(FileExistsError, match="is an input"):
        cle_fft.deconvolve(stack, PSF, source="out.zarr", output="out.zarr", overwrite=True)


def test_an_array_that_does_not_fit_is_tiled(random, monkeypatch):
    image = plane(random, 400)
    whole = cle_fft.deconvolve(image, PSF, iterations=5)
    monkeypatch.setenv("CLE_FFT_MEMORY_LIMIT", "4000000")
    tiled = cle_fft.deconvolve(image, PSF, iterations=5)
    assert whole.stack.record["tile_shape"] == [400, 400] != tiled.stack.record["tile_shape"]
    reference.assert_close(tiled.image, whole.image, 1e-3)


def test_notes_have_codes_and_warn_by_a_class_of_their_own(random):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = cle_fft.deconvolve(plane(random, 32), PSF[None], background=5000, iterations=1)
    assert [(note.code, note.is_warning) for note in result.notes] == [
        ("psf_resampled", False),
        ("background_too_high", True),
    ]
    (warning,) = caught
    assert (warning.category, warning.filename) == (notes.NoteWarning, __file__)
    note = pickle.loads(pickle.dumps(warning.message.args[0]))
    assert (note.code, notes.worded(note, str.upper)[:13]) == (
        "background_too_high",
        "BACKGROUND is",
    )


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"resume": True}, TypeError, "resume is for files"),
        ({"iterations": 2, "num_iterations": 2}, TypeError, "another name"),
        ({"smoothness": 2}, TypeError, "no option smoothness"),
        ({"psf": None}, ValueError, "add na, wavelength, immersion, voxel_size. Or give psf"),
        ({"image": io.Stack(np.ones((4, 5)), "XY")}, ValueError, "in the order of TCZYX"),
    ],
)
def test_bad_arguments(given, error, message):
    with pytest.raises(error, match=message):
        cle_fft.deconvolve(**{"image": io.Stack(np.ones((8, 8)), "YX"), "psf": PSF} | given)


def binned(stack):
    """Halve y and x, and drop z."""
    values = np.asarray(stack.data[()]).max(axis=-3)[..., ::2, ::2]
    sizes = tuple(2 * size for size in stack.voxel_size_um[1:])
    return dataclasses.replace(stack, data=values, axes="CYX", voxel_size_um=sizes, origin_um=())


@pytest.mark.parametrize("output", [None, "out.ome.tif", "out.zarr"])
def test_a_transform_changes_the_shape_before_the_type_is_applied(stack, output):
    floats = cle_fft.deconvolve(stack, iterations=2).stack
    steps = pipeline.Pipeline(options.DeconvolveOptions(iterations=2, dtype="uint16"), [binned])
    result = steps(stack, output=output).stack
    result = io.read(output) if output else result
    assert (result.axes, result.voxel_size_um, result.data.dtype) == ("CYX", (0.2, 0.2), np.uint16)
    assert np.array_equal(result.data, np.rint(binned(floats).data))
    assert result.record["parameters"]["transforms"] == ["binned"]
    assert os.listdir() == [output] * bool(output)


def test_a_transform_that_fails_costs_no_tile(stack, monkeypatch):
    def flaky(stack):
        if not attempts.append(None) and len(attempts) == 1:
            raise OSError("It failed.")
        return binned(stack)

    def attempt():
        with pipeline.Executor(given) as executor, notes.collecting():
            job = pipeline.Pipeline(given, [flaky]).plan([stack])
            run = pipeline.Run(job, pipeline.FileSink(path, given), executor, pipeline.Progress())
            run.compute()
            run.finish()

    attempts, tiles, path = [], computed_tiles(monkeypatch), Path("out.tif")
    given = options.DeconvolveOptions(iterations=2, resume=True)
    with pytest.raises(OSError, match="It failed"):
        attempt()
    attempt()
    assert (len(tiles), io.read(path).data.shape) == (3, (3, 16, 18))
