import inspect
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import reference
from cle_fft import batch, io
from cle_fft._cli import main
from cle_fft.simulation import relative_error
from command_line import PSF

pytestmark = pytest.mark.usefixtures("in_empty_folder")
CHANNELS = (io.Channel(name="<b>A&B", wavelength_nm=460), io.Channel(name="Cy5", wavelength_nm=670))


def camera(random, shape):
    blocks = random.random([*shape[:-2], shape[-2] // 8, shape[-1] // 8]) ** 4
    scene = np.kron(blocks, np.full((8, 8), 600))
    return (100 + random.poisson(reference.convolve(scene, PSF, "nearest"))).astype(np.uint16)


def write_cell(path, random):
    optics = {"na": 1.2, "immersion_index": 1.333, "voxel_size_um": (0.1, 0.1)}
    data = camera(random, (2, 56, 64))
    io.write(path, io.Stack(data, "CYX", channels=CHANNELS, origin_um=(30, -40), **optics))


def press(viewer, widget, key):
    from qtpy.QtTest import QTest

    QTest.keyClick(widget.run_button, key)
    return [one.name for one in viewer.layers if one.visible]


def clipboard():
    from qtpy.QtWidgets import QApplication

    return QApplication.clipboard().text()


def assert_copies_repeat(user, widget, output, expected):
    """Run what each button copies."""
    for button in (widget.copy_command_button, widget.copy_python_button):
        user.run(widget, button)
        if button is widget.copy_command_button:
            assert main(shlex.split(clipboard())[1:]) == 0
        else:
            exec(clipboard(), {})
        assert np.array_equal(io.read(output).data, expected)
        shutil.rmtree(output.parent)


def test_one_button_restores_every_channel_and_one_key_flips(user, viewer, random):
    write_cell("cell.ome.tif", random)
    widget = user.open("Restore")
    sources = viewer.open("cell.ome.tif", plugin="cle-fft")
    hints = [widget.fields[name].hint for name in ("voxel_size", "na", "wavelength", "immersion")]
    assert hints == ["0.1, 0.1", "1.2", "460, 670", "1.333"]
    sources[1].translate += 0.25
    user.run(widget)
    results = list(viewer.layers)[2:]
    batch.restore("cell.ome.tif", "command.ome.tif")
    command = io.read("command.ome.tif")
    for source, result, expected in zip(sources, results, command.data, strict=True):
        assert np.array_equal(result.data, expected)
        assert np.array_equal(result.extent.world, source.extent.world)
        assert (result.colormap, result.units) == (source.colormap, source.units)
    assert "Background" in widget.status.text()

    assert press(viewer, widget, "b") == [one.name for one in sources]
    assert press(viewer, widget, "b") == [one.name for one in results]
    source, result = sources[0], results[0]
    for layer in (source, result):
        assert layer.contrast_limits == pytest.approx(
            np.percentile(np.asarray(layer.data), [0.1, 99.9]), rel=1e-4, abs=1e-3
        )
    widget.same_scale.setChecked(True)
    source.contrast_limits, source.gamma = (150, 300), 0.5
    background = command.record["background"][0]
    assert result.contrast_limits == pytest.approx([150 - background, 300 - background])
    assert result.gamma == 0.5

    widget.save_result(Path("saved.ome.tif"))
    user.wait_until(lambda: not widget.is_running)
    saved = io.read("saved.ome.tif")
    assert np.array_equal(saved.data, command.data)
    for name in ("channels", "voxel_size_um", "origin_um", "na", "immersion_index", "record"):
        assert getattr(saved, name) == getattr(command, name)
    for result in results:
        viewer.layers.remove(result)
    assert [one.visible for one in sources] == [True, True]
    assert not widget.save_button.isVisible()


def test_a_preview_lies_on_the_part_in_view(user, viewer, random, monkeypatch):
    monkeypatch.setattr("cle_fft._napari.selection._PREVIEW_VOXELS", 64 * 64)
    viewer.add_image(PSF, name="PSF", visible=False)
    placement = {"scale": (2, 0.1, 0.1), "translate": (0, 5, 7), "rotate": 30}
    source = viewer.add_image(camera(random, (2, 120, 160)), axis_labels=list("tyx"), **placement)
    widget = user.open("Deconvolve")
    user.fill(widget, iterations=5, background=100)
    widget.inputs.mask.value = viewer.add_labels(np.uint8(random.random((120, 160)) > 0.1))
    whole = user.run(widget).data
    for y, x, corner in [(5, 155, (1, 0, 96)), (60.5, 70.5, (1, 29, 39))]:
        point = source.data_to_world((1, y, x))
        viewer.dims.set_point(0, point[0])
        viewer.scene.camera.center = point[1:]
        preview = user.run(widget, widget.preview_button)
        assert preview.data.shape == (1, 64, 64)
        assert preview.data_to_world((0, 0, 0)) == pytest.approx(source.data_to_world(corner))
    assert relative_error(preview.data[0, 12:-12, 12:-12], whole[1, 41:81, 51:91]) < 0.02
    assert [one.name for one in viewer.layers].count(preview.name) == 1
    assert (len(viewer.layers), source.visible) == (5, True)
    assert preview.name not in press(viewer, widget, "b")


def test_what_is_copied_repeats_the_run_on_the_folder(user, viewer, random):
    folder = Path('it\'s a "b" $HOME; c\\d').absolute()
    folder.mkdir()
    write_cell(folder / "cell.ome.tif", random)
    for layer in viewer.open(folder / "cell.ome.tif", plugin="cle-fft"):
        layer.scale = (0.08, 0.08)
    widget = user.open("Restore")
    user.fill(widget, na="1.1", background="100 counts", no_auto_mask=True, max_iterations=8)
    user.fill(widget, pinhole="50 µm", magnification=60, vectorial="no", dtype="uint16")
    widget.inputs.channels.boxes[0].setChecked(False)
    assert widget.advanced.text() == "More options (7 set)"
    result = user.run(widget)
    assert_copies_repeat(user, widget, folder / "results/cell_restored.ome.tif", result.data)


def test_a_copy_has_the_chosen_axes_and_saves_layers_that_are_in_no_file(
    user, viewer, random, monkeypatch
):
    Path("night").mkdir()
    tifffile.imwrite("night/plain.tif", camera(random, (2, 40, 48)))
    tifffile.imwrite("first psf.tif", PSF)
    second = viewer.add_image(PSF**2, name="second")
    viewer.open(["night/plain.tif", "first psf.tif"], plugin="napari")
    widget = user.open("Deconvolve")
    widget.inputs.image.value = viewer.layers["plain"]
    widget.inputs.axes.value = "CYX"
    widget.inputs.more_psfs[0].value = second
    widget.inputs.mask.value = viewer.add_labels(3 * np.uint8(random.random((40, 48)) > 0.1))
    user.fill(widget, iterations=3)
    result = user.run(widget)
    names = iter(["second.tif", "mask.tif"] * 2)
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (next(names), ""))
    assert_copies_repeat(user, widget, Path("night/results/plain_deconvolved.ome.tif"), result.data)
    assert next(names, None) is None


@pytest.mark.parametrize("name", ["Restore", "Deconvolve"])
def test_no_option_that_suits_a_window_is_missing(user, name):
    keywords = set(inspect.signature(getattr(batch, name.lower())).parameters)
    for_files = {"format", "zarr_version", "overwrite", "resume", "dry_run", "report", "position"}
    elsewhere = {
        "inputs",
        "output",
        "listener",
        "num_iterations",
        "sequence",
        "workers",
        "scheduler",
        *for_files,
    }
    widget = user.open(name)
    assert widget.fields.keys() == keywords - elsewhere - {"axes", "channel", "psf", "mask"}
    assert all(widget.isAncestorOf(field.native) for field in widget.fields.values())
