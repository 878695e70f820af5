"""The notebooks in demo/, as they are and with real files in their first cell."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from cle_fft import io

DEMO = Path(__file__).parent.parent / "demo"

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def printed_by(number, **settings):
    """Run a notebook, make sure that it draws and does not complain, and return its text."""
    (path,) = DEMO.glob(f"{number}_*.ipynb")
    notebook = nbformat.read(path, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert "your own" in cells[0].source
    cells[0].source += "".join(f"\n{name} = {value!r}" for name, value in settings.items())
    NotebookClient(notebook).execute()
    outputs = [output for cell in cells for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    text = "".join(output.get("text", "") for output in outputs)
    assert "RuntimeWarning" not in text
    return text


def test_a_notebook_gets_a_bar_and_no_log():
    call = "cle_fft.deconvolve(np.ones((32, 32)), np.ones((3, 3)), iterations=3, progress=True)"
    cell = nbformat.v4.new_code_cell(f"import numpy as np, cle_fft\n{call};")
    NotebookClient(nbformat.v4.new_notebook(cells=[cell])).execute()
    assert "0/3 [" in str(cell.outputs)
    assert "steps after" not in str(cell.outputs)


def focus_mm(**settings):
    return int(re.search(r"In focus at (\S+) mm", printed_by(3, **settings))[1])


def test_convolution():
    assert "the FFT is faster from" in printed_by(1)


def test_deconvolution_beats_scikit_image_and_saves():
    errors = dict(re.findall(r"Error of (\S+): (\S+)", printed_by(2)))
    assert float(errors["cle-fft"]) < 0.6 * min(float(errors["raw"]), float(errors["scikit-image"]))
    assert io.read("restored.ome.tif").voxel_size_um == (0.2, 0.08, 0.08)


def test_a_simulated_hologram_is_refocused():
    assert focus_mm() == pytest.approx(20, abs=1)


def test_the_real_hologram_is_refocused(data):
    assert 28 <= focus_mm(HOLOGRAM=str(data / "holography/offaxis_usaf_3cm.tif")) <= 30


def test_reverb_and_gaussian_process(data):
    assert float(re.search(r"noise: (\S+)", printed_by(4))[1]) == pytest.approx(15, rel=0.1)
    files = {"SOUND": "audio/xmas.wav", "RESPONSE": "audio/rir_clap.wav"}
    assert "44100 taps" in printed_by(4, **{name: str(data / one) for name, one in files.items()})


def assert_matched_and_aligned(text):
    assert "the best with 1.000" in text
    differences = dict(re.findall(r"RMS difference of (\w+): (\S+)", text))
    assert float(differences["aligned"]) < 0.25 * float(differences["moved"])


def test_filters_matching_and_alignment():
    assert_matched_and_aligned(printed_by(5))


def test_the_same_on_a_real_nucleus(data):
    assert_matched_and_aligned(printed_by(5, IMAGE=str(data / "microscopy/dapi_001.tif")))


def test_the_own_psf_beats_the_nominal_one():
    errors = {n: float(e) for n, e in re.findall(r"Error of (\S+): (\S+)", printed_by(6))}
    assert max(errors["fitted"], errors["calibrated"]) < 0.8 * errors["nominal"]
