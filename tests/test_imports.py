"""Libraries that are slow to import are loaded only by what uses them."""

import subprocess
import sys

import numpy as np
import pytest
import tifffile

SCIPY = ["fft", "interpolate", "linalg", "ndimage", "optimize", "signal", "sparse", "special"]
SLOW = {
    *("dask", "distributed", "matplotlib", "napari", "skimage", "torch", "zarr"),
    *("pyclesperanto", "pyclesperanto_prototype"),
    *(f"scipy.{name}" for name in SCIPY),
}
COMMAND = "from _cle_fft_launcher import main; sys.exit(main())"


def slow_imports(program, words="", folder=None):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    run = subprocess.run(
        [sys.executable, "-c", f"{report}\n{program}", *words.split()],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    modules = set(run.stdout.splitlines()[-1].split())
    assert "cle_fft" in modules
    return modules & SLOW


def test_importing_the_package():
    assert not slow_imports("import cle_fft")


@pytest.mark.parametrize("words", ["--version", "restore --help"])
def test_asking_the_command(words):
    assert not slow_imports(COMMAND, words)


def test_deconvolving_a_time_lapse_with_a_given_psf(tmp_path):
    values = np.random.default_rng(0).poisson(90, (2, 24, 24)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "in.tif", values, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(tmp_path / "psf.tif", np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32))
    assert not slow_imports(COMMAND, "deconvolve in.tif --psf psf.tif -o out.ome.tif", tmp_path)
    assert tifffile.imread(tmp_path / "out.ome.tif").shape == values.shape
