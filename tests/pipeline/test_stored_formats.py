"""What users keep on their disks. Later versions must go on reading exactly this."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

from cle_fft import io
from command_line import computed_tiles, run
from released import make_restores
from released.make_runs import MODIFIED_NS, RUNS

pytestmark = pytest.mark.usefixtures("in_empty_folder")
RECORD = {"version": "0.1.0", "iterations": [7]}
OUTDATED_CHANNELS = {"background.ome.tif": [0, 1], "halo.tif": [0, 1], "optics.ome.zarr": [0, 1]}
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_the_record_in_each_format():
    tifffile.imwrite(
        "a.tif", VALUES, imagej=True, metadata={"Info": f"cle_fft = {json.dumps(RECORD)}"}
    )
    xml = f"""<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">
    <Pixels DimensionOrder="XYZCT" Type="float" SizeX="4" SizeY="3" SizeZ="1" SizeC="1" SizeT="1">
    <TiffData/></Pixels><AnnotationRef ID="Annotation:0"/></Image><StructuredAnnotations>
    <CommentAnnotation ID="Annotation:0" Namespace="cle-fft/record"><Value>{json.dumps(RECORD)}
    </Value></CommentAnnotation></StructuredAnnotations></OME>"""
    tifffile.imwrite("a.ome.tif", VALUES, description=xml, metadata=None)
    channel = {"name": "GFP", "wavelength_nm": 520, "excitation_nm": None, "mode": None}
    scales = {"axes": [{"name": "y"}, {"name": "x"}], "datasets": [{"path": "0"}]}
    own = {"channels": [channel], "na": 1.4, "immersion_index": None, "record": RECORD}
    attributes = {"ome": {"version": "0.5", "multiscales": [scales]}, "cle_fft": own}
    zarr.create_group("a.zarr", attributes=attributes).create_array("0", data=VALUES)
    assert [io.read(name).record for name in ("a.tif", "a.ome.tif", "a.zarr")] == [RECORD] * 3
    assert (io.read("a.zarr").na, io.read("a.zarr").channels[0].wavelength_nm) == (1.4, 520)


def test_an_unfinished_run_of_format_1():
    psf = np.ones((1, 1), np.float32)
    np.save("image.npy", VALUES)
    np.save("psf.npy", psf)
    os.utime("image.npy", ns=(10**18, 10**18))
    parameters = {
        "command": "deconvolve",
        "iterations": None,
        "regularization": 0.0,
        "background": 0.0,
        "input": {"name": "image.npy", "bytes": 176, "modified_ns": 10**18},
        "axes": None,
        "positions": None,
        "voxel_size_um": None,
        "dtype": "float32",
        "psf": [[{"file": "psf.npy", "sha256": hashlib.sha256(b"(1, 1)" + psf.data).hexdigest()}]],
    }
    count = {"iterations": 7, "stop_reason": "plateau", "history": [0.5, 0.25]}
    start = {"format": 1, "parameters": parameters, "cores": [[3, 2]], "counts": {"0": count}}
    tile = {"part": 0, "tile": [0, 0], "negative": 0, "saturated": 0, "low": 99, "high": 99}
    folder = Path("out.tif.partial")
    folder.mkdir()
    (folder / "run.json").write_text(json.dumps(start))
    (folder / "tiles.jsonl").write_text("\n" + json.dumps(tile | {"chosen": None}))
    io.write(folder / "out.tif", io.Stack(np.full_like(VALUES, 99), "YX"))

    assert run("deconvolve image.npy --psf psf.npy -o out.tif --resume") == 0
    result = io.read("out.tif")
    np.testing.assert_allclose(result.data, np.where([1, 1, 0, 0], 99, VALUES), rtol=1e-5)
    assert (result.record["iterations"], result.record["parameters"]) == ([7], parameters)


@pytest.fixture
def released_runs(in_empty_folder):
    shutil.unpack_archive(Path(__file__).with_name("released") / "runs.zip")
    os.utime("in.ome.tif", ns=(MODIFIED_NS, MODIFIED_NS))


@pytest.mark.usefixtures("released_runs")
@pytest.mark.parametrize("output", [name for name, (_, tiles) in RUNS.items() if tiles])
def test_a_run_that_the_release_left_unfinished(output, monkeypatch, capsys):
    lines = Path(f"{output}.partial/tiles.jsonl").read_text().strip().splitlines()
    earlier = {(one["part"], *one["tile"]) for one in map(json.loads, lines)}
    outdated = OUTDATED_CHANNELS.get(output, [])
    line, computed = f"{RUNS[output][0]} -o", computed_tiles(monkeypatch)
    computed.stop_at = 1
    assert (run(f"{line} {output} --resume"), run(f"{line} {output} --resume")) in [
        (130, 0),
        (0, 0),
    ]
    assert capsys.readouterr().err.count("computed again") == bool(outdated)
    resumed, result, computed.stop_at = list(computed), io.read(output), None

    computed.clear()
    counts = result.record.get("iterations", [])
    assert run(f"{line} fresh.zarr") == 0
    assert resumed == [tile for tile in computed if tile not in earlier or tile[0] in outdated]
    for channel in range(2):
        # The release may have chosen another count, which the rest of its run keeps.
        fixed = f"--iterations {counts[channel]}" if counts and not outdated else ""
        assert run(f"{line} fresh.zarr --overwrite {fixed}") == 0
        expected = io.read("fresh.zarr").data[:, channel]
        slack = 1 if expected.dtype.kind == "u" else 0
        np.testing.assert_allclose(result.data[:, channel], expected, rtol=1e-3, atol=slack)


@pytest.mark.usefixtures("released_runs")
@pytest.mark.parametrize("output", [name for name, (_, tiles) in RUNS.items() if not tiles])
def test_a_result_of_the_release(output, monkeypatch, capsys):
    result = io.read(output)
    assert (result.axes, result.data.shape, result.data.max() > 0) == ("TCYX", (2, 2, 16, 16), True)
    assert set(result.record) == {
        "version",
        "parameters",
        "tile_shape",
        "iterations",
        "stop_reasons",
    }
    line, computed = f"{RUNS[output][0]} -o {output} --resume", computed_tiles(monkeypatch)
    is_outdated = "background" in output or "--na" in line
    assert (run(line), computed) == (0, [])
    assert ("corrected since" in capsys.readouterr().err) == is_outdated
    assert run(f"{line} --overwrite") == run(f"{line} --overwrite") == 0
    assert len(computed) == 8 * is_outdated


@pytest.fixture
def released_restores(in_empty_folder):
    shutil.unpack_archive(Path(__file__).with_name("released") / "restores.zip")
    os.utime("in.ome.tif", ns=(MODIFIED_NS, MODIFIED_NS))


@pytest.mark.usefixtures("released_restores")
@pytest.mark.parametrize(
    ("output", "tiles"), [("unfinished.ome.tif", 4), ("deconvolved.ome.zarr", 1)]
)
def test_an_unfinished_run_of_format_2(output, tiles, monkeypatch):
    line, computed = make_restores.RUNS[output][0], computed_tiles(monkeypatch)
    assert (run(f"{line} -o {output} --resume"), len(computed)) == (0, tiles)
    assert run(f"{line} -o fresh.zarr") == 0
    np.testing.assert_allclose(io.read(output).data, io.read("fresh.zarr").data, 1e-4, 1e-3)


@pytest.mark.usefixtures("released_restores")
def test_the_first_record_of_restore(monkeypatch, capsys):
    record = io.read("out/in_restored.ome.tif").record
    assert record["background"] == pytest.approx([100, 100], abs=5)
    assert (record["noise"], record["stop_reasons"]) == (["white"] * 2, ["plateau"] * 2)
    line, computed = make_restores.RUNS["out/in_restored.ome.tif"][0], computed_tiles(monkeypatch)
    assert (run(f"{line} -o out --resume --report out/page.html"), computed) == (0, [])
    assert "corrected since" in capsys.readouterr().err
    assert "could not be examined" not in Path("out/page.html").read_text("utf-8")
    assert (run(f"{line} -o out --resume --overwrite"), len(computed)) == (0, 4)
