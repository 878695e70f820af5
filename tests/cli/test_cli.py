"""The `cle-fft` command."""

import importlib
import os
import platform
import re
import subprocess
import sys

import numpy as np
import pyopencl
import pytest
import tifffile

import cle_fft
import reference
from cle_fft import io
from cle_fft._cli import doctor, main
from cle_fft._device.context import current_device
from cle_fft._pipeline import progress

PSF = reference.gaussian(1.2, (3, 5, 5)).astype(np.float32)


@pytest.fixture
def image(tmp_path, monkeypatch, random):
    """A stack of three slices, which is easily taken for colour, in the working folder."""
    monkeypatch.chdir(tmp_path)
    stack = random.poisson(50, (3, 20, 24)).astype(np.uint16)
    tifffile.imwrite("image.tif", stack, photometric="minisblack", compression="lzw")
    tifffile.imwrite("psf.tif", PSF, photometric="minisblack")
    return stack


def deconvolve(image="image.tif", output="out.tif", options="--iterations 4"):
    return main(["deconvolve", image, "--psf", "psf.tif", "-o", output, *options.split()])


def fails_with(capsys, status, message):
    last_line = capsys.readouterr().err.strip().splitlines()[-1]
    assert status == 1
    assert re.match(f"cle-fft: error: .*{message}", last_line), last_line
    assert not [name for name in os.listdir() if "out.tif" in name]


def test_writes_the_accelerated_result_with_a_progress_bar(image, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert deconvolve(options="--iterations 4 --background 5 --regularization 0.002") == 0
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.series[0].dtype) == ("ZYX", np.float32)
        result = file.asarray()
    reference.assert_close(result, reference.richardson_lucy(image, PSF, 4, True, 0.002, 5))
    assert "0/4 [" in capsys.readouterr().err


@pytest.mark.parametrize(("seconds", "lines"), [(0, 4), (3600, 0)])
def test_a_log_gets_a_plain_line_now_and_then(image, capsys, monkeypatch, seconds, lines):
    importlib.import_module("ipykernel")  # As napari does, with no notebook in sight.
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", seconds)
    assert deconvolve() == 0
    log = capsys.readouterr().err
    assert "\r" not in log
    counts = re.findall(r"^out.tif: (\d)/4 steps after \d:\d\d:\d\d$", log, re.MULTILINE)
    assert sorted(set(counts)) == list("1234"[:lines])


@pytest.mark.parametrize("name", ["index.html", "first.png"])
def test_the_folder_of_a_report_is_made(image, name):
    assert deconvolve(options=f"--iterations 1 --report site/today/{name} --dry-run") == 0
    assert not os.path.exists("site")
    assert deconvolve(options=f"--iterations 1 --report site/today/{name}") == 0
    assert os.listdir("site/today") == [name]


def test_stops_by_itself_with_a_psf_from_the_optics_and_reports(image, tmp_path):
    optics = "--na 1.2 --wavelength 520 --immersion water --voxel-size 0.4,0.15,0.15"
    assert main(f"deconvolve image.tif -o out.tif --report out.png {optics}".split()) == 0
    psf = cle_fft.psf.widefield(
        na=1.2,
        wavelength_nm=520,
        immersion_index=1.333,
        voxel_size_um=(0.4, 0.15, 0.15),
        shape=2 * np.array(image.shape) - 1,
        vectorial=True,
    )
    expected = cle_fft.deconvolve(image, psf)
    with tifffile.TiffFile("out.tif") as file:
        assert np.array_equal(file.asarray(), expected.image)
        assert io.read("out.tif").record["iterations"] == [expected.num_iterations]
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_missing_or_contradictory_options_are_named(image, capsys):
    optics = "--na 1.2 --wavelength 520 --immersion 1.33"
    for options, message in [
        ("--na 1.2", "add --wavelength, --immersion, --voxel-size. Or give --psf"),
        ("--psf psf.tif --na 1.2", "--na would be ignored"),
        (f"{optics} --voxel-size 0.1 0.1", "takes 3 values"),
        (f"{optics} --voxel-size 0.3 0.1 0.1 --depth 5", "without --sample-index"),
        ("--psf psf.tif --report report.txt", "no picture's name"),
    ]:
        fails_with(capsys, main(f"deconvolve image.tif -o out.tif {options}".split()), message)


def test_psf_writes_a_model(image):
    optics = "--na 1.4 --wavelength 520 --immersion oil --voxel-size 0.1 0.04 0.04"
    assert main(f"psf -o model.tif {optics} --pinhole 0.5 --shape 3 9 9".split()) == 0
    expected = cle_fft.psf.confocal(
        na=1.4,
        wavelength_nm=520,
        immersion_index=1.515,
        voxel_size_um=(0.1, 0.04, 0.04),
        pinhole_au=0.5,
        excitation_nm=481,
        vectorial=True,
        shape=(3, 9, 9),
    )
    assert np.array_equal(tifffile.imread("model.tif"), expected)


def test_psf_averages_beads_and_says_how_many(image, data, capsys):
    beads = data / "microscopy" / "confocal_beads.tif"
    assert main(["psf", "--beads", str(beads), "-o", "average.tif"]) == 0
    assert "Beads averaged: 4" in capsys.readouterr().out
    assert tifffile.imread("average.tif").sum() == pytest.approx(1, abs=1e-5)
    fails_with(capsys, main(["psf", "--beads", "image.tif", "-o", "out.tif"]), "No beads")


def test_overwrites_only_when_told_and_never_an_input(image, tmp_path):
    (tmp_path / "out.tif").write_text("earlier work")
    assert deconvolve() == 1
    assert (tmp_path / "out.tif").read_text() == "earlier work"
    assert deconvolve(options="--iterations 1 --overwrite") == 0
    assert deconvolve(output="./image.tif", options="--iterations 1 --overwrite") == 1
    assert np.array_equal(tifffile.imread("image.tif"), image)


def test_bad_files_get_one_clear_line(image, capsys, tmp_path):
    fails_with(capsys, deconvolve("missing.tif"), "missing.tif is not a file")
    fails_with(capsys, deconvolve(output="nowhere/out.tif"), "nowhere does not exist")
    fails_with(capsys, deconvolve(options="--iterations 0"), "at least 1")

    tifffile.imwrite("pages.tif", image, photometric="minisblack", metadata=None, compression="lzw")
    whole = (tmp_path / "pages.tif").read_bytes()
    for length in (0, 100, len(whole) // 2, 2 * len(whole) // 3):
        (tmp_path / "cut.tif").write_bytes(whole[:length])
        fails_with(capsys, deconvolve("cut.tif"), "cut.tif cannot be read")

    tifffile.imwrite("psf.tif", np.nan * PSF, photometric="minisblack")
    fails_with(capsys, deconvolve(), "psf.tif has 75 values that are NaN")


def test_the_demo_improves_the_simulation_and_draws_it(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert current_device().name in printed
    raw, restored = map(float, re.search(r"([\d.]+) raw, ([\d.]+) restored", printed).groups())
    assert restored < 0.75 * raw
    assert (tmp_path / "simulated_restored.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_takes_the_users_files(image, capsys, tmp_path):
    assert main(["demo", "--image", "image.tif", "--psf", "psf.tif", "-o", "results"]) == 0
    assert tifffile.imread("results/image_restored.tif").shape == image.shape
    assert (tmp_path / "results" / "image_restored.png").exists()
    fails_with(capsys, main(["demo", "--image", "image.tif"]), "its PSF")


def run_doctor(**environment):
    command = [sys.executable, "-m", "cle_fft._cli", "doctor"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_doctor_on_a_sound_installation():
    report = run_doctor()
    assert report.returncode == 0
    assert re.search(rf"\* \d+: {re.escape(current_device().name)}", report.stdout)
    assert report.stdout.count(": ok (error") == 4


def test_doctor_survives_a_missing_linker(tmp_path):
    if not (current_device().is_pocl and sys.platform == "linux"):
        pytest.skip("only PoCL needs a linker")
    report = run_doctor(PATH=str(tmp_path), POCL_CACHE_DIR=str(tmp_path))
    assert report.returncode == 1
    assert "apt install binutils libc6-dev" in report.stdout


@pytest.mark.parametrize(
    ("system", "driver", "compiler"),
    [
        ("Linux", "pocl-binary-distribution", "ocl-icd-opencl-dev"),
        ("Darwin", "part of macOS", "xcode-select"),
        ("Windows", "graphics driver", "Visual Studio"),
    ],
)
def test_doctor_names_the_fix_for_each_system(monkeypatch, capsys, system, driver, compiler):
    monkeypatch.setattr(platform, "system", lambda: system)
    with monkeypatch.context() as patch:
        patch.setattr(pyopencl, "get_platforms", list)
        assert main(["doctor"]) == 1
        assert driver in capsys.readouterr().out

    monkeypatch.setenv("CLE_FFT_ENGINE", "vkfft")
    monkeypatch.setattr(doctor, "_check_self_test", lambda device: True)
    for module in ("device", "_engines"):
        monkeypatch.setattr(f"cle_fft.{module}.import_problem", lambda: "No module named 'pyvkfft'")
    assert main(["doctor"]) == 1
    assert compiler in capsys.readouterr().out


def test_ctrl_c_during_the_imports_gives_one_line():
    script = """
import signal, sys
from _cle_fft_launcher import main
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt)
sys.exit(main())
"""
    ended = subprocess.run([sys.executable, "-c", script, "doctor"], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "cle-fft: interrupted: nothing was written.\n")
