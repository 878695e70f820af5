"""SciPy's own tests, from where they are installed, run against our functions."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import scipy

SCIPY = Path(scipy.__file__).parent
FFT_TESTS = [
    "fft/tests/test_basic.py",
    "fft/tests/test_helper.py",
    "fft/_pocketfft/tests/test_basic.py",
]
# docs/scipy.md explains the exclusions.
FFT_SELECTION = "not multiprocess"
SIGNAL_SELECTION = "(Convolve or Correlate or longdtype) and not 2d"


def reached_tests(files, selection):
    options = ["-p", "scipy_redirect", "-p", "no:cacheprovider", "-q", "--tb=short", "-W", "ignore"]
    places = ["-c", os.devnull, "--rootdir", SCIPY, "--confcutdir", SCIPY]
    command = [sys.executable, "-m", "pytest", *options, *places, "-k", selection]
    command += [SCIPY / name for name in files]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).with_name("support"))}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
    return int(re.search(r"(\d+) passing tests reached cle-fft", run.stdout)[1])


@pytest.mark.parametrize("engine_name", ["cpu", "gpu", "vkfft"])
def test_fft(request, engine_name):
    request.getfixturevalue(f"{engine_name}_engine")
    exact_zeros = " and not (TestIfftn and test_definition)" * (engine_name != "cpu")
    assert reached_tests(FFT_TESTS, FFT_SELECTION + exact_zeros) > 500


def test_signal(cpu_engine):
    assert reached_tests(["signal/tests/test_signaltools.py"], SIGNAL_SELECTION) > 5000
