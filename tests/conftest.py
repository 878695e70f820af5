import os
import re
import warnings
from pathlib import Path

# Its idle threads spin, which starves the other worker and PoCL.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import cle_fft
from cle_fft._device.context import current_device
from cle_fft._device.hardware import all_devices
from cle_fft._device.selection import select_device
from cle_fft._engines.vkfft.library import import_problem

# The same examples every time, unless HYPOTHESIS_PROFILE is hunt.
_QUICK = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=60, **_QUICK)
settings.register_profile("hunt", max_examples=600, **_QUICK)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

REPOSITORY = Path(__file__).resolve().parent.parent
NO_DATA = "no real data"
# These start processes or a window, or try many cases. The engines for GPUs compile for long.
SLOW_FILES = re.compile(
    r"in_napari|test_(bench|cli|cluster|flaws|gallery|gpu_engine|\w*properties|notebooks|oclgrind|"
    r"processes|real_\w+|report|scipy_suite|imports|cpu_engine|cache|camera|grid|conv1d)\.py"
)


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="only tests of real data may be skipped"
    )
    parser.addoption(
        "--platform", help="test on the OpenCL driver with this in its name or version"
    )


def pytest_sessionstart(session):
    wanted = session.config.getoption("--platform")
    if wanted is None:
        return
    # The loader silently skips a driver that does not load.
    for number, device in enumerate(all_devices()):
        if wanted in f"{device.platform.name} {device.platform.version}":
            select_device(str(number))
            return
    raise pytest.UsageError(f"No driver is called {wanted!r}. OCL_ICD_DEBUG=7 may say why.")


def pytest_collection_modifyitems(items):
    for item in items:
        given = getattr(item, "callspec", None) and item.callspec.params
        needs_gpu = {"gpu_engine", "vkfft_engine"} & set(getattr(item, "fixturenames", ()))
        if (
            SLOW_FILES.search(item.nodeid)
            or needs_gpu
            or (given or {}).get("engine", "cpu") != "cpu"
        ):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and item.config.getoption("--no-skips")
        and NO_DATA not in report.longrepr[-1]
    ):
        report.outcome = "failed"
        report.longrepr = f"--no-skips: {report.longrepr[-1]}"
    return report


@pytest.fixture
def vkfft_engine(monkeypatch):
    if import_problem():
        pytest.skip(f"pyvkfft cannot be loaded ({import_problem()}); `make test` builds it")
    # Which axes are too long for VkFFT depends on the host's cache.
    warnings.filterwarnings("ignore", "pyvkfft needs .* more bytes")
    monkeypatch.setenv("CLE_FFT_ENGINE", "vkfft")


@pytest.fixture
def cpu_engine(monkeypatch):
    monkeypatch.setenv("CLE_FFT_ENGINE", "cpu")


@pytest.fixture
def gpu_engine(monkeypatch):
    warnings.filterwarnings("ignore", ".*SciPy does double precision on the host")
    monkeypatch.setenv("CLE_FFT_ENGINE", "gpu")


# On PoCL, VkFFT compiles for several seconds per shape, so these tests share shapes where they can.
@pytest.fixture(params=["cpu", "gpu", "vkfft"])
def engine(request):
    request.getfixturevalue(f"{request.param}_engine")
    return request.param


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def queue():
    return current_device().queue


@pytest.fixture
def data():
    folder = Path(os.environ.get("CLE_FFT_DATA", REPOSITORY.parent / "shared" / "data"))
    if not (folder / "microscopy").is_dir():
        pytest.skip(f"{NO_DATA} in {folder}; set CLE_FFT_DATA to its folder")
    return folder


@pytest.fixture
def switch_context(monkeypatch):
    """Do what cle.select_device does when it changes devices, even if there is only one."""
    from pyclesperanto_prototype._tier0 import _device as cle_device

    cle_device.get_device()
    return lambda: monkeypatch.setattr(
        cle_device._current_device, "_instance", cle_device.new_device()
    )


@pytest.fixture
def empty_cache():
    cle_fft.clear_cache()
    yield
    cle_fft.set_cache_limit(None)
