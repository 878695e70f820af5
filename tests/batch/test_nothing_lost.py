"""Bad files, full disks, interruptions and resuming."""

import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import zarr

from cle_fft import io
from cle_fft._pipeline.journal import Journal
from command_line import computed_tiles, errors, finished_tiles, plane, run, start, wait_for

pytestmark = pytest.mark.usefixtures("in_empty_folder")
TILED = "deconvolve image.npy --psf psf.npy --tile-shape 60 60"


@pytest.fixture
def tiles(monkeypatch):
    return computed_tiles(monkeypatch)


def test_bad_files_do_not_stop_a_batch(random, capsys):
    image = plane(random, 32)
    os.mkdir("night")
    for name in ("a.npy", "night.ome.npy", "z.npy"):
        np.save(f"night/{name}", image)
    np.save("night/nan.npy", np.where(image == image.max(), np.nan, image))
    np.save("night/night.npy", image)
    Path("night/cut.npy").write_bytes(Path("night/a.npy").read_bytes()[:900])
    Path("night/empty.tif").touch()
    Path("night/text.tif").write_text("no image")
    Path("night/notes.txt").touch()
    Path("night/._a.npy").touch()
    for command, flag in (("deconvolve", "--psf"), ("convolve", "--kernel")):
        assert run(f"{command} night {flag} psf.npy -o {command}") == 1
        *lines, summary = errors(capsys.readouterr().err)
        names = ["cut.npy", "empty.tif", "nan.npy", "same output name", "text.tif"]
        assert all(name in line for name, line in zip(names, lines, strict=True))
        assert "5 of 8 inputs failed" in summary
        expected = [f"{name}_{command}d.ome.tif" for name in ("a", "night", "z")]
        assert sorted(os.listdir(command)) == expected


def test_a_damaged_chunk_is_named(random, capsys):
    io.write("image.zarr", io.Stack(plane(random), "YX"))
    Path("image.zarr/0/c/0/0").write_bytes(b"rubbish")
    assert run("deconvolve image.zarr --psf psf.npy -o out.tif") == 1
    (line,) = errors(capsys.readouterr().err)
    assert "image.zarr cannot be read" in line
    assert sorted(os.listdir()) == ["image.npy", "image.zarr", "psf.npy"]


def test_no_output_touches_an_input_or_a_strange_folder(random, capsys):
    image = plane(random, 32)
    io.write("image.zarr", io.Stack(image, "YX"))
    io.write("psf.tif", io.Stack(np.load("psf.npy"), "YX"))
    os.symlink("psf.tif", "link.tif")
    for folder in ("thesis.zarr", "out.tif.partial"):
        os.mkdir(folder)
        Path(folder, "chapter.txt").touch()
    before = sorted(Path().rglob("*"))
    for source, output in [
        ("image.zarr", "image.zarr"),
        ("image.zarr", "image.zarr/inner.tif"),
        ("image.zarr", "image.zarr/folder"),
        ("image.zarr/0", "image.zarr"),
        ("image.npy", "link.tif"),
        ("image.npy", "thesis.zarr"),
        ("image.npy", "out.tif"),
    ]:
        assert run(f"convolve {source} --kernel psf.tif -o {output} --overwrite") == 1
        assert len(errors(capsys.readouterr().err)) == 1
    assert sorted(Path().rglob("*")) == before


def test_results_beside_the_inputs_are_no_inputs(random, capsys):
    plane(random, 32)
    assert (
        run("convolve . --kernel psf.npy -o .")
        == run("convolve . --kernel psf.npy -o . --resume")
        == 0
    )
    assert sorted(os.listdir()) == ["image.npy", "image_convolved.ome.tif", "psf.npy"]


@pytest.mark.parametrize("output", ["out.ome.tif", "out.ome.zarr"])
def test_a_disk_that_fills_up(random, output):
    plane(random, 1024)
    line = f"convolve image.npy --kernel psf.npy -o {output}"
    assert run(f"{line} --dry-run") == run("convolve image.npy --kernel psf.npy -o warm.tif") == 0
    limit = (2 << 20,) * 2
    process = start(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    (line,) = errors(process.communicate()[1])
    assert (process.returncode, f"no room for {output}" in line) == (1, True)
    assert not [name for name in os.listdir() if "out" in name]


def test_a_disk_that_is_too_full_is_noticed_before_the_work(random, capsys, monkeypatch, tiles):
    plane(random)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: type("Usage", (), {"free": 1000}))
    assert run(f"{TILED} -o out.tif") == 1
    assert "no room for out.tif" in capsys.readouterr().err
    assert not tiles


@pytest.mark.parametrize("output", ["out.ome.zarr", "out.ome.tif", "out.tif"])
def test_resume_redoes_only_unfinished_tiles(random, capsys, tiles, output):
    plane(random)
    assert run(f"{TILED} -o whole.tif") == 0
    tiles.clear()
    tiles.stop_at = 5
    assert run(f"{TILED} -o {output}") == 130
    assert "for --resume" in capsys.readouterr().err
    assert not os.path.exists(output)
    with open(f"{output}.partial/tiles.jsonl", "a") as journal:
        journal.write('\n{"part": 0, "ti')

    for change, message in [
        ("", "Add --resume"),
        ("--resume --background 3", "another background"),
        ("--resume --tile-shape 80,80", "another tile size"),
    ]:
        assert run(f"{TILED} -o {output} {change}") == 1
        assert message in errors(capsys.readouterr().err)[0]
    assert run(f"deconvolve image.npy --psf psf.npy -o {output} --resume") == 0
    assert len(tiles) == len(set(tiles)) == 16
    assert np.array_equal(io.read(output).data, io.read("whole.tif").data)
    assert io.read(output).record == io.read("whole.tif").record
    assert not os.path.exists(f"{output}.partial")


def test_resume_skips_finished_files_unless_something_changed(random, capsys, tiles):
    image = plane(random, 32)
    np.save("other.npy", image)
    line = "deconvolve image.npy other.npy --psf psf.npy -o results --resume"
    tiles.stop_at = 1
    assert (run(line), run(line), run(line), len(tiles)) == (130, 0, 0, 2)
    np.save("other.npy", image + 1)
    assert run(line) == 1
    np.save("psf.npy", np.load("psf.npy") ** 2)
    assert run(line) == 1
    said = "\n".join(errors(capsys.readouterr().err))
    assert "other_deconvolved.ome.tif was made with another input" in said
    assert "image_deconvolved.ome.tif was made with another psf" in said
    assert (run(f"{line} --overwrite"), run(f"{line} --overwrite"), len(tiles)) == (0, 0, 4)


def test_the_old_output_stays_until_the_new_one_is_complete(random, tiles):
    plane(random)
    zarr.save_array("out.zarr", np.arange(3))
    tiles.stop_at, tiles.error = 3, OSError(28, "No space left on device")
    assert run(f"{TILED} -o out.zarr --overwrite") == 1
    assert zarr.load("out.zarr").tolist() == [0, 1, 2]
    assert run(f"{TILED} -o out.zarr --overwrite --resume") == 0
    assert (io.read("out.zarr").data.shape, len(tiles)) == ((240, 240), 16)


def test_two_runs_cannot_write_one_output(random, capsys):
    plane(random, 32)
    with Journal(Path("out.tif")).held():
        assert run("convolve image.npy --kernel psf.npy -o out.tif --overwrite") == 1
    assert "Another cle-fft is writing" in capsys.readouterr().err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_real_interruption_and_its_resumption(random, stop):
    plane(random, 480)
    line = f"{TILED} --iterations 100 -o"
    process = start(f"{line} out.zarr")
    wait_for(lambda: finished_tiles("out.zarr") >= 3, process)
    os.killpg(process.pid, stop)
    said = process.communicate()[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert not errors(said)
    assert said.count("cle-fft: interrupted") == (stop == signal.SIGINT)
    assert not os.path.exists("out.zarr")
    assert run(f"{line} out.zarr --resume") == run(f"{line} whole.zarr") == 0
    assert np.array_equal(io.read("out.zarr").data, io.read("whole.zarr").data)


def test_resume_replaces_no_picture(random):
    plane(random, 32)
    Path("mine.png").write_text("mine")
    assert run(f"{TILED} -o out.tif --resume --report mine.png") == 1
    assert Path("mine.png").read_text() == "mine"


def test_a_name_too_long_for_its_output_stops_no_other(random, capsys):
    np.save("a" * 240, plane(random, 32))
    assert run("convolve . --kernel psf.npy -o results") == 1
    assert os.listdir("results") == ["image_convolved.ome.tif"]


def test_a_finished_command_with_a_report_can_be_repeated(random):
    plane(random, 32)
    line = f"{TILED} --iterations 2 -o out.tif --resume --report out.png"
    assert run(line) == 0
    picture = Path("out.png").stat().st_mtime_ns
    assert (run(line), Path("out.png").stat().st_mtime_ns) == (0, picture)
    os.remove("out.png")
    assert run(line) == 0
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("change", ["rewritten", "emptied", "moved away and back"])
def test_a_zarr_input_that_changes_during_the_run_is_refused(random, capsys, tiles, change):
    frames = random.poisson(90, (6, 16, 16)).astype(np.uint16)
    zarr.create_array("in.zarr", data=frames, chunks=(1, 16, 16))
    np.save("psf.npy", np.ones((3, 3)))
    events = {
        "rewritten": lambda: zarr.open_array("in.zarr").__setitem__(5, 1),
        "emptied": lambda: shutil.rmtree("in.zarr/c"),
        "moved away and back": lambda: (os.rename("in.zarr", "x"), os.rename("x", "in.zarr")),
    }
    tiles.stop_at, tiles.event = 3, events[change]
    assert run("convolve in.zarr --axes TYX --kernel psf.npy -o out.tif") == 1
    (line,) = errors(capsys.readouterr().err)
    assert "has changed since it was opened" in line
    assert not [name for name in os.listdir() if "out" in name]


def test_each_image_that_is_left_out_of_a_folder_is_named(random, capsys):
    image = plane(random, 32)
    os.makedirs("night/day 2")
    for name in ("a", "old_deconvolved"):
        np.save(f"night/{name}.npy", image)
    unread = ["b.oib", "c.ICS", "d.png", "e.rare"]
    for name in [*unread, "notes.txt", ".DS_Store"]:
        Path("night", name).write_text("data")
    assert run("convolve night --kernel psf.npy -o night") == 0
    lines = [line for line in capsys.readouterr().err.splitlines() if "left out" in line]
    names = sorted([*unread, "day 2", "old_deconvolved.npy"])
    assert all(name in line for name, line in zip(names, lines, strict=True))
    os.remove("night/a.npy")
    assert run("convolve night --kernel psf.npy -o results") == 1
    assert "b.oib" in errors(capsys.readouterr().err)[0]


def test_the_checks_of_a_file_do_not_grow_with_the_folder(random, monkeypatch):
    plane(random, 16)
    calls, stat, counts = [], os.stat, []
    monkeypatch.setattr(
        os, "stat", lambda *one, **options: calls.append(1) or stat(*one, **options)
    )
    for files in (10, 100):
        os.makedirs(f"in{files}/results")
        for number in range(files):
            shutil.copy("image.npy", f"in{files}/{number}.npy")
        calls.clear()
        assert run(f"convolve in{files} --kernel psf.npy -o in{files}/results --dry-run") == 0
        counts.append(len(calls) / files)
    assert 1 < counts[1] < 1.2 * counts[0]


def test_an_output_does_not_replace_another_input_of_the_batch(random, capsys):
    io.write("a_convolved.ome.tif", io.Stack(plane(random, 16), "YX"))
    shutil.copy("image.npy", "a.npy")
    before = Path("a_convolved.ome.tif").read_bytes()
    assert run("convolve a.npy a_convolved.ome.tif --kernel psf.npy -o . --overwrite") == 1
    assert "a_convolved.ome.tif is an input" in capsys.readouterr().err
    assert Path("a_convolved.ome.tif").read_bytes() == before


def test_a_plate_is_not_overwritten(random, capsys):
    plane(random, 16)
    zarr.create_group("plate.zarr", attributes={"ome": {"plate": {}}}).create_group("A")
    before = sorted(Path().rglob("*"))
    assert run("convolve image.npy --kernel psf.npy -o plate.zarr --overwrite") == 1
    assert "plate.zarr" in errors(capsys.readouterr().err)[0]
    assert sorted(Path().rglob("*")) == before
