"""scikit-image's own tests, from where they are installed, run against our functions."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

# Its wheels have had no tests since 0.26, so `make test` puts 0.25 beside the one that is in use.
FOLDER = Path(os.environ.get("CLE_FFT_SKIMAGE_TESTS", Path(sys.prefix, "skimage-tests")))
FILES = [
    "feature/tests/test_template.py",
    "filters/tests/test_fft_based.py",
    "registration/tests/test_phase_cross_correlation.py",
    "registration/tests/test_masked_phase_cross_correlation.py",
]
# The first needs a download. The others call only its private functions.
LEFT_OUT = ["padfield_data", "cross_correlate_masked", "test_butterworth_cutoff", "test_mismatch"]


@pytest.mark.slow
def test_its_tests_pass(cpu_engine):
    package = FOLDER / "skimage"
    if not package.is_dir():
        pytest.skip(f"scikit-image's tests are not in {FOLDER}; `make test` installs them")
    options = ["-p", "skimage_redirect", "-p", "no:cacheprovider", "-q", "--tb=short"]
    places = ["-c", os.devnull, "--rootdir", package, "--confcutdir", package]
    selection = " and ".join(f"not {name}" for name in LEFT_OUT)
    command = [sys.executable, "-m", "pytest", *options, *places, "-k", selection]
    paths = [FOLDER, Path(__file__).with_name("support"), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command += [package / name for name in FILES]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
    passed = int(re.search(r"(\d+) passed", run.stdout)[1])
    assert f"\n{passed} passing tests reached cle-fft" in run.stdout
    assert passed > 80
    assert "skipped" not in run.stdout
    print(run.stdout)
