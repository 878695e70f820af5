"""The napari Assistant itself, and what it exports. Nothing imports cle_fft for it."""

import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import tifffile
from nbclient import NotebookClient

import cle_fft
import reference
from command_line import PSF

USER = Path(__file__).with_name("assistant_user.py")
SAVE_LAYERS = "\nimport numpy; numpy.savez('script', **{l.name: l.data for l in viewer.layers})"
SAVE_VARIABLES = (
    "import numpy; numpy.savez('notebook', *(v for k, v in vars().copy().items() if 'image' in k))"
)


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, timeout=300)


def test_all_nine_run_and_repeat_in_fresh_processes(screen, in_empty_folder, random):
    image = random.poisson(90, (5, 40, 50)).astype(np.uint16)
    tifffile.imwrite("image.tif", image)
    tifffile.imwrite("psf.tif", PSF)
    python(USER, "build")
    built = dict(np.load("build.npz"))
    results = {name: values for name, values in built.items() if name.startswith("Result")}
    assert len({values.tobytes() for values in results.values()}) == 9
    for operation in ("Restore", "Richardson-Lucy deconvolution"):
        assert np.array_equal(built[f"First run of {operation}"], image)
    for operation, expected in [
        ("Convolve by FFT", reference.convolve(results["Result of Power spectrum (cle-fft)"], PSF)),
        ("Restore", cle_fft.restore(image, PSF).image),
        ("Richardson-Lucy deconvolution", reference.richardson_lucy(image, PSF, 7, True, 0.002)),
    ]:
        reference.assert_close(results[f"Result of {operation} (cle-fft)"], expected)

    python(USER, "reload")
    python("-c", Path("script.py").read_text() + SAVE_LAYERS)
    notebook = nbformat.read("notebook.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(SAVE_VARIABLES))
    NotebookClient(notebook).execute()
    # The Assistant reloads a step that takes two results once for each.
    for name, values in np.load("reload.npz").items():
        if name.startswith("Result"):
            assert np.array_equal(values, results[name.removesuffix(" [1]")])
    for name, values in results.items():
        assert np.array_equal(np.load("reload.npz")[name], values)
        assert np.array_equal(np.load("script.npz")[name], values)
        assert any(np.array_equal(one, values) for one in np.load("notebook.npz").values())
