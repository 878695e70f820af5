"""`cle_fft.batch`, and the options of a raw acquisition."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile

import cle_fft
import reference
from cle_fft import batch, io, pipeline
from command_line import PSF, acquisition, computed_tiles, errors, plane, run

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def test_python_the_command_and_a_stack_in_memory_agree(random, capfd):
    acquisition("in.ome.tif", random)
    options = {"iterations": 3, "background": [5, 9], "voxel_size": (0.5, 0.2, 0.2), "na": 1}
    (outcome,) = batch.deconvolve("in.ome.tif", Path("python.zarr"), **options)
    assert capfd.readouterr() == ("", "")
    flags = "--iterations 3 --background 5 9 --voxel-size 500 200 200nm --na 1"
    assert run(f"deconvolve {flags} in.ome.tif -o command.tif") == 0
    stack, source = io.read("in.ome.tif"), Path("in.ome.tif")
    others = [
        cle_fft.deconvolve(stack, source=source, output=path, **options).stack
        for path in (None, "layer.zarr")
    ]
    result = io.read(outcome.output)
    for other in [io.read("command.tif"), *others]:
        assert np.array_equal(np.asarray(other.data), result.data)
        assert other.record == result.record == outcome.record


def test_each_input_has_an_outcome_and_no_message_names_a_flag(random):
    image = plane(random, 16)
    os.mkdir("night")
    np.save("night/a.npy", np.stack([image, image]))
    np.save("night/b.npy", np.ones((2, 2, 8, 8)))
    Path("night/c.png").touch()
    options = {"psf": PSF, "iterations": 1}
    planned = batch.deconvolve("night", "results", dry_run=True, **options)[0]
    assert (planned.status, os.path.exists("results")) == ("planned", False)
    good, bad, left_out = batch.deconvolve("night", "results", **options)
    assert (good.output, good.error) == (Path("results/a_deconvolved.ome.tif"), None)
    assert good.record["parameters"] == planned.record["parameters"]
    assert any("taken as z" in note for note in good.notes)
    assert (bad.input, bad.output, type(bad.error)) == (Path("night/b.npy"), None, ValueError)
    assert (left_out.status, len(left_out.warnings)) == ("skipped", 1)
    (again,) = batch.deconvolve(["night/a.npy"], "results", **options)
    assert "add overwrite" in str(again.error)
    assert "--" not in " ".join([*good.notes, str(bad.error), str(again.error)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"niter": 3}, "no option niter"),
        ({"iterations": 0}, "^iterations must be a whole number"),
        ({"background": [1, -1]}, "^background must be finite"),
        ({"background": "100"}, "^background must be a number"),
        ({"dtype": "float64"}, "Choose among float32"),
        ({"format": "png"}, "Choose among ome-tiff"),
        ({"memory": "1GB", "tile_shape": (8, 8)}, "Both tile_shape and memory"),
        ({"mask": "missing.tif"}, "missing.tif is not a file"),
    ],
)
def test_a_bad_option_raises_before_anything_is_made(options, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        batch.deconvolve("image.npy", "results", psf=PSF, **options)
    assert not os.listdir()


def test_a_bar_cancels_a_stack_in_memory(random):
    class CancelledError(Exception):
        pass

    class Cancelling(pipeline.Progress):
        def iterated(self, step, _history):
            seen.append(step.iteration)
            if step.iteration == 2:
                raise CancelledError

    seen, stack = [], io.Stack(plane(random, 32), "YX")
    with pytest.raises(CancelledError):
        cle_fft.deconvolve(stack, PSF, iterations=9, progress=Cancelling())
    assert seen == [1, 2]


def test_a_warning_of_every_tile_is_one_note_of_each_file(random, capsys):
    np.save("other.npy", plane(random, 64))
    line = "deconvolve image.npy other.npy --psf psf.npy --iterations 1 --tile-shape 16 16"
    assert run(f"{line} --background 5000 -o results") == 0
    warnings = re.findall("cle-fft: warning: (.*)", capsys.readouterr().err)
    assert [text.partition(":")[0] for text in warnings] == ["image.npy", "other.npy"]
    assert all("--background" in text for text in warnings)


def test_rounding_an_image_from_0_to_1_is_pointed_out(random):
    image = plane(random, 32)
    np.save("scaled.npy", image / image.max())
    options = {"psf": PSF, "iterations": 2, "dtype": "uint16"}
    counts, scaled = batch.deconvolve(["image.npy", "scaled.npy"], "results", **options)
    assert counts.notes == ()
    assert "from 0 to 1. dtype float32 would keep them" in scaled.warnings[0]


def two_channels(random):
    """Write a dim TCYX series whose channels have offsets of 100 and 400."""
    signal = random.poisson(reference.convolve(random.random((2, 2, 24, 32)) ** 8 * 90, PSF))
    data = (signal + np.array([100, 400])[:, None, None]).astype(np.float32)
    io.write("in.tif", io.Stack(data, "TCYX"))
    np.save("psf.npy", PSF)
    return data


def test_each_channel_has_its_background(random, capsys):
    two_channels(random)
    line = "deconvolve --psf psf.npy --iterations 5"
    for name, levels in {
        "each": "100, 400",
        "low": "100",
        "high": "400",
        "same": "100 100",
    }.items():
        assert run(f"{line} -o {name}.tif --background {levels} in.tif") == 0
    each, low, high, same = (io.read(f"{name}.tif") for name in ("each", "low", "high", "same"))
    assert np.array_equal(each.data, np.stack([low.data[:, 0], high.data[:, 1]], 1))
    assert each.record["parameters"]["background"] == [100, 400]
    assert same.record == low.record
    assert run(f"{line} in.tif -o dark.tif --background 100 4000") == 0
    assert "warning: Channel 1: --background is 4000" in capsys.readouterr().err
    assert run(f"{line} in.tif -o out.tif --background 1 2 3") == 1
    assert "2 channel(s), so --background" in errors(capsys.readouterr().err)[0]


@pytest.mark.parametrize("axes", ["YX", "CYX", "TYX", "TCYX", "unlabelled", "array"])
def test_a_mask_holds_along_the_axes_that_it_lacks(random, axes):
    data = two_channels(random)
    own = axes if axes.isupper() else "TCYX"
    shape = [n if axis in own else 1 for axis, n in zip("TCYX", data.shape, strict=True)]
    counts = random.random(shape) > 0.05
    io.write("holes.tif", io.Stack(np.where(counts, data, np.nan), "TCYX"))
    mask = counts if axes == "array" else "mask.tif"
    if axes == "unlabelled":
        tifffile.imwrite(mask, counts.astype(np.uint8), photometric="minisblack")
    elif axes != "array":
        io.write(mask, io.Stack(255 * counts.squeeze().astype(np.uint8), axes))
    for tile_shape in (None, (12, 16)):
        options = {"psf": PSF, "iterations": 4, "tile_shape": tile_shape, "overwrite": True}
        (outcome,) = batch.deconvolve("holes.tif", "out.tif", mask=mask, **options)
        result = io.read(outcome.output).data
        for frame in np.ndindex(2, 2):
            valid = np.broadcast_to(counts, data.shape)[frame]
            expected = reference.richardson_lucy(data[frame], PSF, 4, True, mask=valid)
            np.testing.assert_allclose(result[frame], expected, rtol=2e-3)


def test_a_mask_is_recorded_protected_and_checked(random, capsys, monkeypatch):
    two_channels(random)
    mask = np.ones((24, 32), np.uint8)
    mask[3, 4] = 0
    tifffile.imwrite("mask.tif", mask)
    line = "deconvolve . --psf psf.npy --mask mask.tif --iterations 1 -o results --resume"
    computed_tiles(monkeypatch).stop_at = 2
    assert run(line) == 130
    tifffile.imwrite("mask.tif", np.roll(mask, 1))
    assert run(line) == 1
    tifffile.imwrite("mask.tif", 255 * mask)
    assert run(line) == 0
    assert os.listdir("results") == ["in_deconvolved.ome.tif"]
    (recorded,) = io.read("results/in_deconvolved.ome.tif").record["parameters"]["mask"]
    assert recorded["file"] == "mask.tif"
    assert run("deconvolve in.tif --psf psf.npy --mask mask.tif -o mask.tif --overwrite") == 1
    for values in (mask.T, 0 * mask):
        tifffile.imwrite("mask.tif", values)
        assert run(line) == 1
    expected = ["another mask", "is an input", "axes YX 32x24", "all zero"]
    said = errors(capsys.readouterr().err)
    assert all(words in one for words, one in zip(expected, said, strict=True))
