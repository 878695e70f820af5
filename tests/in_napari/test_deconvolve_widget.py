import gc
import glob
import tempfile
import threading
import weakref

import dask.array as da
import numpy as np
import pytest

import cle_fft
import reference
from cle_fft import io
from cle_fft.simulation import relative_error
from command_line import OPTICS, PSF, acquisition, restored


@pytest.fixture
def image(random):
    scene = np.kron(random.random((12, 15)), np.full((8, 8), 900.0))
    return random.poisson(reference.convolve(scene, PSF, "nearest")).astype(np.uint16)


@pytest.fixture
def gate(monkeypatch):
    """Holds a run after its third iteration until it is set, and lists the iterations."""
    from cle_fft._napari.progress import TaskProgress

    gate, original = threading.Event(), TaskProgress.iterated
    gate.iterations = []

    def iterated(progress, step, history):
        assert threading.current_thread() is not threading.main_thread()
        gate.iterations.append(step.iteration)
        original(progress, step, history)
        assert step.iteration != 3 or gate.wait(60)

    monkeypatch.setattr(TaskProgress, "iterated", iterated)
    return gate


def held_run(user, image, gate):
    user.viewer.add_image(PSF, name="PSF")
    user.viewer.add_image(image)
    widget = user.open("Deconvolve")
    widget.run_button.click()
    user.wait_until(lambda: "iteration 3" in widget.status.text())
    return widget


def workers_are_gone():
    from qtpy.QtCore import QThreadPool

    return QThreadPool.globalInstance().activeThreadCount() == 0


def test_the_sample_needs_one_click_and_is_saved_calibrated(user, viewer, tmp_path):
    widget = user.open("Deconvolve")
    user.fails(widget, "Open an image first")
    cells, psf = viewer.open_sample("cle-fft", "blurred_stack")
    assert (widget.inputs.image.value, widget.inputs.psf.value) == (cells, psf)
    assert widget.fields["voxel_size"].hint == "0.16, 0.065, 0.065"
    assert not widget.advanced.isExpanded()
    cells.translate = (1, 2, 3)
    result = user.run(widget)
    expected = cle_fft.deconvolve(cells.data, psf.data)
    assert relative_error(result.data, expected.image) < 1e-4
    assert f"after {expected.num_iterations} iterations" in widget.status.text()
    assert widget.curve.isVisible()
    assert len(widget.curve.history) == len(expected.history)
    for name in ("scale", "translate", "units"):
        assert list(getattr(result, name)) == list(getattr(cells, name))
    assert result.colormap.name == "magma"
    assert viewer.screenshot(canvas_only=False, flash=False).std() > 10

    widget.save_result(tmp_path / "button.tif")
    user.wait_until(lambda: not widget.is_running)
    result.save(str(tmp_path / "menu.ome.tif"))
    for name in ("button.tif", "menu.ome.tif"):
        saved = io.read(tmp_path / name)
        assert saved.voxel_size_um == pytest.approx((0.16, 0.065, 0.065))
        assert saved.record["iterations"] == [expected.num_iterations]
        assert np.array_equal(saved.data, result.data)
    assert saved.origin_um == (1, 2, 3)


def test_an_ome_file_brings_its_optics(user, viewer, tmp_path, random):
    data = acquisition(tmp_path / "run.ome.tif", random)
    _, cy5 = viewer.open(tmp_path / "run.ome.tif", plugin="cle-fft")
    assert (cy5.name, list(cy5.scale)) == ("run Cy5", [1, 0.4, 0.15, 0.15])
    widget = user.open("Deconvolve")
    user.fill(widget, iterations=5)
    psf = cle_fft.psf.widefield(**OPTICS, vectorial=True, wavelength_nm=670, shape=(11, 59, 69))
    assert relative_error(user.run(widget).data[1], restored(data[1, 1], psf, 5)) < 1e-4


def test_channels_between_slices_in_nanometres(user, viewer, random):
    data = random.poisson(90, (6, 2, 30, 35))
    viewer.add_image(data, scale=(400, 1, 150, 150), units=("nm", "pixel", "nm", "nm"))
    widget = user.open("Deconvolve")
    user.fill(widget, iterations=5, na=1.2, immersion="water", wavelength="460, 520, 670")
    user.fails(widget, "Choose in the Axes field")
    widget.inputs.axes.value = "ZCYX"
    user.fails(widget, "2 channel(s)")
    user.fill(widget, wavelength="460nm 0.67 µm")
    result = user.run(widget)
    for channel, wavelength in enumerate((460, 670)):
        psf = cle_fft.psf.widefield(
            **OPTICS, vectorial=True, wavelength_nm=wavelength, shape=(11, 59, 69)
        )
        assert relative_error(result.data[:, channel], restored(data[:, channel], psf, 5)) < 1e-4

    widget.inputs.channels.boxes[0].setChecked(False)
    user.fill(widget, wavelength=670)
    second = user.run(widget)
    assert relative_error(second.data[:, 0], result.data[:, 1]) < 1e-4
    assert list(second.translate) == [0, 1, 0, 0]


def test_frames_share_a_count_and_colours_stay_apart(user, viewer, image):
    viewer.add_image(PSF, name="PSF")
    frames = viewer.add_image(da.stack([image, image // 30]), axis_labels=("time", "y", "x"))
    widget = user.open("Deconvolve")
    assert widget.inputs.axes.value == "TYX"
    result = user.run(widget)
    (count,) = result.metadata["cle_fft"].record["iterations"]
    assert relative_error(result.data[1], restored(image // 30, PSF, count)) < 1e-4

    viewer.layers.remove(frames)
    colour = np.stack([image // 4, 0 * image, image // 8], -1).astype(np.uint8)
    widget.inputs.image.value = viewer.add_image(colour, rgb=True)
    user.fill(widget, iterations=3)
    assert relative_error(user.run(widget).data, restored(colour[..., 2], PSF, 3)) < 1e-4
    assert not viewer.layers[-2].data.any()


def test_a_large_multiscale_layer_is_tiled_into_a_temporary_folder(
    user, viewer, image, monkeypatch, tmp_path
):
    large = np.tile(image, (6, 5))
    viewer.add_image(PSF, name="PSF")
    viewer.add_image([da.from_array(large, 100), da.from_array(large[::2, ::2])], multiscale=True)
    widget = user.open("Deconvolve")
    user.fill(widget, iterations=10)
    with monkeypatch.context() as patch:
        patch.setenv("CLE_FFT_MEMORY_LIMIT", "5000000")
        patch.setattr(tempfile, "tempdir", str(tmp_path))
        result = user.run(widget)
    assert [level.shape for level in result.data] == [(576, 600), (288, 300), (144, 150)]
    assert np.prod(result.metadata["cle_fft"].record["tile_shape"]) < large.size / 2
    gc.collect()
    assert relative_error(np.asarray(result.data[0]), restored(large, PSF, 10)) < 0.01
    assert len(glob.glob(f"{tmp_path}/cle-fft-*")) == 1
    assert "temporary folder" in widget.notes.toPlainText()


def test_a_finer_psf_layer_is_resampled(user, viewer, image):
    viewer.add_image(reference.gaussian(4.5, (33, 33)), name="PSF", scale=(0.05, 0.05))
    viewer.add_image(image, scale=(0.15, 0.15))
    widget = user.open("Deconvolve")
    user.fill(widget, iterations=10)
    assert relative_error(user.run(widget).data, restored(image, PSF, 10)) < 0.01
    assert "resampled" in widget.notes.toPlainText()


def test_errors_are_notifications(user, viewer, image):
    layer = viewer.add_image(np.where(image == image.max(), np.nan, image))
    widget = user.open("Deconvolve")
    user.fails(widget, "add the NA, the emission, the immersion, the voxel size")
    user.fill(widget, na=1.4, wavelength=520, immersion="air")
    for text, message in [("1 1 1", "2 values"), ("small", "not a number"), ("0,1", "comma")]:
        user.fill(widget, voxel_size=text)
        user.fails(widget, message)
    user.fill(widget, voxel_size="")
    layer.scale = (0.1, 0.1)
    user.fails(widget, "1.4")
    user.fill(widget, na=0.8)
    user.fails(widget, "NaN")
    widget.inputs.psf.value = layer
    user.fails(widget, "its own PSF")


def test_the_window_lives_during_a_run_and_cancel_stops_it(user, viewer, image, gate):
    widget = held_run(user, image, gate)
    assert widget.estimate.isVisible()
    assert widget.estimate.plane.shape == image.shape
    assert len(widget.curve.history) == 3
    assert widget.progress_bar.isVisible()
    assert widget.grab().width() > 0
    widget.cancel_button.click()
    gate.set()
    user.wait_until(lambda: not widget.is_running)
    assert (widget.status.text(), len(viewer.layers), len(gate.iterations)) == ("Cancelled.", 2, 4)
    assert user.run(widget).name == "image deconvolved"


@pytest.mark.parametrize("deleted", [False, True])
def test_closing_the_widget_ends_the_run(user, viewer, image, gate, deleted):
    from qtpy import sip

    widget = held_run(user, image, gate)
    if deleted:
        sip.delete(widget)
    else:
        viewer.window.remove_dock_widget(widget)
    gate.set()
    user.wait_until(workers_are_gone)
    assert (len(gate.iterations), len(viewer.layers)) == (4, 2)
    if not deleted:
        viewer.layers[-1].scale = (2, 2)
        viewer.add_image(image)
    assert not user.heard("error")


def test_deleting_the_layers_mid_run_loses_nothing(user, viewer, image, gate):
    widget = held_run(user, image, gate)
    viewer.layers.clear()
    gate.set()
    user.wait_until(lambda: not widget.is_running)
    (result,) = viewer.layers
    assert relative_error(result.data, cle_fft.deconvolve(image, PSF).image) < 1e-4


def test_napari_cancels_a_run_when_it_quits(user, image, gate):
    from napari.qt.threading import WorkerBase

    widget = held_run(user, image, gate)
    threading.Timer(0.2, gate.set).start()
    WorkerBase.await_workers(60_000)
    user.wait_until(lambda: not widget.is_running)
    assert (widget.status.text(), len(gate.iterations)) == ("Cancelled.", 4)


def test_a_finished_run_holds_on_to_no_array(user):
    widget, arrays = user.open("Deconvolve"), []

    def prepare():
        source = np.ones(3)
        arrays.append(weakref.ref(source))
        return lambda _progress: 2 * source

    widget.start(prepare, lambda result: arrays.append(weakref.ref(result)))
    user.wait_until(lambda: not widget.is_running)
    assert [array() is None for array in arrays] == [True, True]
