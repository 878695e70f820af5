"""A real viewer, on a virtual screen where there is Xvfb."""

import shutil
import subprocess
import sys
import time

import pytest


@pytest.fixture(scope="session")
def screen(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_CONFIG", str(tmp_path_factory.mktemp("napari") / "settings.yaml"))
        if sys.platform != "linux":
            yield
            return
        if not shutil.which("Xvfb"):
            pytest.skip("Xvfb is missing; scripts/install_test_tools.sh installs it")
        # With -terminate it ends with this process. Stopping it sooner would abort Qt.
        command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x1100x24", "-nolisten", "tcp"]
        server = subprocess.Popen(
            [*command, "-terminate"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        patch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
        patch.setenv("QT_QPA_PLATFORM", "xcb")
        patch.delenv("WAYLAND_DISPLAY", raising=False)
        from napari.qt import get_qapp

        # Connect now, or Xvfb ends in a pause between the subprocesses of a test.
        yield get_qapp()


class User:
    """Works the viewer, and collects what it is told."""

    def __init__(self, viewer):
        self.viewer, self.told = viewer, []

    def open(self, name):
        return self.viewer.window.add_plugin_dock_widget("cle-fft", name)[1]

    def wait_until(self, condition):
        from qtpy.QtWidgets import QApplication

        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            QApplication.processEvents()
            time.sleep(0.002)

    def fill(self, widget, **texts):
        for name, text in texts.items():
            widget.fields[name].enter(text)

    def run(self, widget, button=None):
        """Click the button, and return the newest layer."""
        (button or widget.run_button).click()
        self.wait_until(lambda: not widget.is_running)
        assert not self.heard("error")
        return self.viewer.layers[-1]

    def fails(self, widget, message):
        before = len(self.viewer.layers)
        widget.run_button.click()
        self.wait_until(lambda: not widget.is_running)
        assert message in self.heard("error")
        assert (len(self.viewer.layers), widget.run_button.isEnabled()) == (before, True)
        self.told.clear()

    def heard(self, severity):
        return " ".join(one.message for one in self.told if str(one.severity) == severity)


@pytest.fixture(scope="session")
def shared_viewer(screen):
    import napari

    viewer = napari.Viewer()
    # Mesa's software renderer now and then crashes in vispy's first drawing after the layers were
    # cleared. So the canvas is not repainted between the steps of a test.
    viewer.window._qt_viewer.canvas.native.setUpdatesEnabled(False)
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(shared_viewer, monkeypatch):
    uncaught = []
    monkeypatch.setattr(sys, "excepthook", lambda *details: uncaught.append(details[1]))
    yield shared_viewer
    shared_viewer.window.remove_dock_widget("all")
    shared_viewer.layers.clear()
    assert not uncaught


@pytest.fixture
def user(viewer):
    from napari.utils.notifications import notification_manager

    user = User(viewer)

    def listen(notification):
        user.told.append(notification)

    notification_manager.notification_ready.connect(listen)
    yield user
    notification_manager.notification_ready.disconnect(listen)
