"""Microscopists' files through the command line."""

import os
import re

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import cle_fft
import files
import reference
from cle_fft import io
from cle_fft._device.context import current_device
from cle_fft.simulation import relative_error
from command_line import CHANNELS, OPTICS, PSF, acquisition, errors, plane, restored, run

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.mark.parametrize("output", ["out.ome.tif", "out.tif", "out.ome.zarr"])
def test_ome_metadata_is_enough_and_survives(random, output):
    data = acquisition("in.ome.tif", random)
    assert run(f"deconvolve in.ome.tif -o {output}") == 0
    result = io.read(output)
    assert (result.axes, result.data.dtype) == ("TCZYX", np.float32)
    assert result.voxel_size_um == pytest.approx(OPTICS["voxel_size_um"])
    assert [channel.name for channel in result.channels] == ["DAPI <1>", "Cy5"]
    assert result.record["version"] == cle_fft.__version__
    assert result.record["parameters"]["psf"][0][1]["wavelength_nm"] == 670
    for channel, wavelength in enumerate((460, 670)):
        shape = result.record["parameters"]["psf"][0][channel].get("shape")
        psf = cle_fft.psf.widefield(**OPTICS, wavelength_nm=wavelength, shape=shape, vectorial=True)
        expected = restored(data[0, channel], psf, result.record["iterations"][channel])
        assert relative_error(result.data[0, channel], expected) < 1e-4
    reference.assert_close(result.data[1], 2 * result.data[0])
    assert sorted(os.listdir()) == ["in.ome.tif", output]


def test_what_the_metadata_lacks_is_asked_for(random, capsys):
    for channels, flags, message in [
        ([CHANNELS[0], ""], "", "add --wavelength. Or give --psf"),
        (CHANNELS, "--wavelength 460 520 600", "2 channel"),
        (
            [CHANNELS[0] + ' AcquisitionMode="SpinningDiskConfocal"'],
            "",
            "confocal PSF, add --pinhole",
        ),
        ([CHANNELS[0] + ' AcquisitionMode="STED"'], "", "no model. Give --psf"),
        ([CHANNELS[0] + ' AcquisitionMode="SPIM"'], "", "add --sheet-thickness. Or give"),
    ]:
        acquisition("in.ome.tif", random, channels)
        assert run(f"deconvolve in.ome.tif -o out.tif {flags}") == 1
        (line,) = errors(capsys.readouterr().err)
        assert message in line
    assert os.listdir() == ["in.ome.tif"]


def test_an_empty_channel_stays_empty_and_each_has_its_psf(random):
    data = random.poisson(80, (4, 3, 20, 24)).astype(np.uint16)
    data[:, 1] = 0
    tifffile.imwrite("in.tif", data, imagej=True, metadata={"axes": "ZCYX"})
    psfs = [reference.gaussian(sigma, (3, 7, 7)) for sigma in (0.8, 1.0, 1.4)]
    for number, psf in enumerate(psfs):
        np.save(f"{number}.npy", psf)
    io.write("all.tif", io.Stack(np.float32(psfs), "CZYX"))
    for flags in ("--psf 0.npy --psf 1.npy --psf 2.npy", "--psf all.tif"):
        assert run(f"deconvolve in.tif {flags} --iterations 5 -o out.tif --overwrite") == 0
        result = tifffile.imread("out.tif")
        assert not result[:, 1].any()
        reference.assert_close(
            result[:, 2], reference.richardson_lucy(data[:, 2], psfs[2], 5, True)
        )
    assert run("deconvolve in.tif --psf all.tif -o auto.tif") == 0
    assert run("deconvolve in.tif --psf 0.npy --psf 1.npy -o two.tif") == 1


@pytest.mark.parametrize("form", ["ome-tiff", "ome-zarr"])
def test_positions_share_a_count_and_their_files_are_one_input(tmp_path, random, capsys, form):
    plane(random)
    frame = np.load("image.npy")[:48, :64]
    data = np.stack([frame, 2 * frame, frame // 50]).reshape(3, 1, 1, 1, 48, 64)
    os.mkdir("night")
    files.micro_manager(tmp_path / "night", data, ChNames=["GFP"])
    assert run(f"deconvolve night --psf psf.npy -o results --format {form}") == 0
    assert capsys.readouterr().out.count("belongs to the data set") == 2
    (name,) = os.listdir("results")
    results = [io.read(f"results/{name}", position=number) for number in range(3)]
    for image, result in zip(data, results, strict=True):
        assert (result.channels[0].name, result.voxel_size_um) == ("GFP", (0.15, 0.15))
        expected = restored(image.squeeze(), PSF, results[0].record["iterations"][0])
        assert relative_error(result.data, expected) < 1e-4
    assert run("deconvolve night/run_MMStack_Pos1.ome.tif --psf psf.npy -o out.tif") == 1
    assert "cannot hold 3 positions" in capsys.readouterr().err


def test_a_psf_with_another_voxel_size_is_resampled_and_the_user_told(random, capsys):
    optics = "--na 1.2 --wavelength 460 --immersion water"
    acquisition("in.ome.tif", random, CHANNELS[:1], times=1)
    assert run(f"psf {optics} --voxel-size 0.1333 0.05 0.05 --shape 33 63 63 -o fine.tif") == 0
    assert run(f"psf {optics} --voxel-size 0.4 0.15 0.15 --shape 11 21 21 -o right.tif") == 0
    for name in ("fine", "right"):
        assert run(f"deconvolve in.ome.tif --psf {name}.tif --iterations 10 -o {name}.zarr") == 0
        assert ("resampled" in capsys.readouterr().err) == (name == "fine")
    assert relative_error(io.read("fine.zarr").data, io.read("right.zarr").data) < 0.005


def test_psf_writes_a_channel_for_each_wavelength():
    optics = "--na 1.2 --immersion water --voxel-size 0.4 0.15 0.15"
    assert run(f"psf {optics} --wavelength 460 670 -o psf.ome.tif") == 0
    stack = io.read("psf.ome.tif")
    assert [channel.wavelength_nm for channel in stack.channels] == [460, 670]
    for psf in stack.data:
        assert np.unravel_index(psf.argmax(), psf.shape) == tuple(n // 2 for n in psf.shape)


def test_a_psf_that_would_shift_the_image_is_pointed_out(random, capsys):
    plane(random, 32)
    np.save("psf.npy", np.roll(PSF, 2, axis=1))
    assert run("deconvolve image.npy --psf psf.npy --iterations 1 -o out.tif") == 0
    assert "brightest at (5, 7), not at its centre (5, 5)" in capsys.readouterr().err


def test_real_files_through_convolve(data, capsys):
    kernel = np.arange(12.0).reshape(3, 4)
    np.save("kernel.npy", kernel)
    flags = "--kernel kernel.npy --extend-edges --correlate"
    assert run(f"convolve {data / 'tiff'} {flags} -o results") == 0
    assert (
        "no_axes.tif does not label its axis of length 48, so it is taken as z"
        in capsys.readouterr().err
    )
    for name, stem, axes in [
        ("bioformats_tzyx.ome.tif", "bioformats_tzyx", "TZYX"),
        ("imagej_composite_cyx.tif", "imagej_composite_cyx", "CYX"),
        ("lzw_tiled_rgb.tif", "lzw_tiled_rgb", "CYX"),
        ("tifffile_timelapse_no_axes.tif", "tifffile_timelapse_no_axes", "ZYX"),
    ]:
        image, result = (
            tifffile.imread(data / "tiff" / name),
            io.read(f"results/{stem}_convolved.ome.tif"),
        )
        image = np.moveaxis(image, -1, 0) if "rgb" in name else image
        assert result.axes == axes
        reference.assert_close(result.data, reference.convolve(image, kernel, "nearest", True))
    timelapse = data / "tiff/tifffile_timelapse_no_axes.tif"
    assert run(f"convolve {timelapse} {flags} --axes TYX -o time.tif") == 0
    assert io.read("time.tif").axes == "TYX"


def test_integer_output_saturates_and_says_how_often(random, capsys):
    image = np.full((32, 32), 10, np.uint16)
    image[8:19, 8:19] += (60000 * PSF / PSF.max()).astype(np.uint16)
    np.save("image.npy", image)
    np.save("psf.npy", PSF)
    line = "deconvolve image.npy --psf psf.npy --iterations 30"
    assert run(f"{line} -o float.tif") == run(f"{line} --dtype uint16 -o short.tif") == 0
    floats, shorts = tifffile.imread("float.tif"), tifffile.imread("short.tif")
    assert floats.max() > 65535
    assert np.array_equal(shorts, floats.round().clip(0, 65535).astype(np.uint16))
    assert f"warning: {np.sum(floats > 65535)} voxels" in capsys.readouterr().err


@pytest.mark.parametrize("output", ["out.ome.tif", "out.tif", "out.ome.zarr"])
def test_it_tiles_by_itself_when_memory_is_short(random, monkeypatch, output):
    image = plane(random, 400)
    tifffile.imwrite("image.tif", image, compression="lzw", tile=(64, 64))
    with monkeypatch.context() as patch:
        patch.setenv("CLE_FFT_MEMORY_LIMIT", "2000000")
        assert run(f"deconvolve image.tif --psf psf.npy -o {output} --report out.png") == 0
    result = io.read(output)
    assert np.prod(result.record["tile_shape"]) <= 200 * 200
    assert relative_error(result.data, restored(image, PSF, result.record["iterations"][0])) < 0.01


def test_dry_run_tells_the_plan_and_writes_nothing(random, capsys):
    acquisition("in.ome.tif", random)
    assert run("deconvolve in.ome.tif -o results --dry-run --tile-shape 6 15 35") == 0
    printed = capsys.readouterr().out
    for fact in ("TCZYX 2x2x6x30x35", "0.4x0.15x0.15 um", "NA 1.2, 670 nm", "4 tile(s) of 6x15x35"):
        assert fact in printed
    assert re.search(r"memory \d+ MiB", printed)
    assert os.listdir() == ["in.ome.tif"]


def test_device_by_number_or_name(random, capsys):
    plane(random, 32)
    line = "convolve image.npy --kernel psf.npy -o out.tif --overwrite --device"
    assert run(f"{line} '{current_device().name[:12].upper()}'") == 0
    assert run(f"{line} 99") == run(f"{line} abacus") == 1
    assert all("Choose among: 0 (" in one for one in errors(capsys.readouterr().err))


@pytest.mark.parametrize("command", ["deconvolve", "convolve", "psf", "demo", "doctor", "bench"])
def test_help_has_examples(command, capsys):
    with pytest.raises(SystemExit):
        run(f"{command} --help")
    assert f"examples:\n  cle-fft {command}" in capsys.readouterr().out


def test_many_negative_voxels_are_pointed_out(random, capsys):
    np.save("image.npy", plane(random, 32) - 450.0)
    assert run("deconvolve image.npy --psf psf.npy --iterations 1 -o out.tif") == 0
    assert f"{np.mean(np.load('image.npy') < 0):.0%} of the voxels" in capsys.readouterr().err


def test_psfs_in_the_wrong_order_are_pointed_out(random, capsys):
    acquisition("in.ome.tif", random, times=1)
    optics = "--na 1.2 --immersion water --voxel-size 0.4 0.15 0.15 --shape 3 9 9"
    assert run(f"psf {optics} --wavelength 670 460 -o psf.ome.tif") == 0
    assert run("deconvolve in.ome.tif --psf psf.ome.tif --iterations 1 -o v1.2") == 0
    assert "emits at 460 nm, and its PSF from psf.ome.tif is for 670" in capsys.readouterr().err


def test_a_series_that_does_not_suit_the_psf_is_named_and_can_be_left_out(random, capsys):
    stack = random.poisson(50, (5, 20, 24)).astype(np.uint16)
    with tifffile.TiffWriter("in.ome.tif") as file:
        file.write(stack[0, :9], metadata={"axes": "YX"})
        file.write(stack, metadata={"axes": "ZYX"})
    np.save("psf.npy", np.ones((3, 3, 3)))
    line = "convolve in.ome.tif --kernel psf.npy -o out.tif"
    assert run(line) == run(f"{line} --position 2") == 1
    first, second = errors(capsys.readouterr().err)
    assert "Position 0: psf.npy has 3 dimensions" in first
    assert "from 0 to 1" in second
    assert run(f"{line} --position 1") == 0
    reference.assert_close(io.read("out.tif").data, reference.convolve(stack, np.ones((3, 3, 3))))


def test_axes_that_contradict_the_file_are_pointed_out(random, capsys):
    plane(random, 16)
    io.write("in.tif", io.Stack(np.ones((4, 8, 9), np.float32), "ZYX"))
    assert run("convolve in.tif --kernel psf.npy --axes XYZ -o out.tif --dry-run") == 0
    assert re.search("warning: .*--axes", capsys.readouterr().err)


def test_a_dim_specimen_keeps_its_light_above_the_cameras_offset(data):
    source = data / "cases/dim_spots.tif"
    raw = io.read(source)
    io.write("bare.tif", io.Stack(raw.data - np.float32(100), "ZYX"))
    line = "deconvolve --na 1.4 --immersion oil --wavelength 520nm --voxel-size 0.3, 0.1, 0.1"
    assert run(f"{line} --background 100 {source} -o offset.tif") == 0
    assert run(f"{line} bare.tif -o without.tif") == 0
    offset, without = io.read("offset.tif").data, io.read("without.tif").data
    assert offset.sum() == pytest.approx(without.sum(), rel=0.1)
    assert offset.max() > raw.data.max()


def test_channels_keep_their_ratio_above_the_cameras_offset(data):
    cases = data / "cases"
    line = f"deconvolve {cases / 'ratio_1_to_5.tif'} --psf {cases / 'ratio_psf.tif'}"
    assert run(f"{line} --background 100 -o out.tif") == 0
    result = io.read("out.tif").data
    spots = ndimage.binary_dilation(result[1] > 0.02 * result[1].max())
    dim, bright = result[:, spots].sum(axis=1)
    assert bright / dim == pytest.approx(5, rel=0.1)
