"""Files from one camera and setting share one estimate of it, so that their results compare."""

from pathlib import Path

import numpy as np
import pytest

from acquisitions import blurred, camera, widefield
from cle_fft import batch, io
from command_line import computed_tiles, run

pytestmark = pytest.mark.usefixtures("cpu_engine", "in_empty_folder")
SHAPE = (16, 64, 64)
# No usual offset, so that only the noise can tell it.
CAMERA = {"offset": 437, "gain": 1.7}


def save(name, photons, kind="texture", scene=0, seed=0, **model):
    Path("in").mkdir(exist_ok=True)
    light = photons * blurred(kind, SHAPE, widefield(), scene)
    image = camera(light, seed=seed, **CAMERA | model).astype(np.uint16)
    io.write(f"in/{name}.ome.tif", io.Stack(image, "ZYX"))


def cameras(folder="out"):
    records = {path.name[0]: io.read(path).record for path in Path(folder).glob("*.ome.tif")}
    return {name: (*one["background"], *one["gain"]) for name, one in records.items()}


def total(name):
    return io.read(f"out/{name}_restored.ome.tif").data.sum()


def test_exposures_keep_their_ratio_and_other_settings_their_own():
    save("a", 100)
    save("b", 400, seed=1)
    save("c", 250, "blobs", scene=1, seed=2)
    save("d", 250, seed=3, gain=4)
    save("e", 100, seed=4, offset=1000)
    batch.restore("in", "out", psf=widefield())
    found = cameras()
    assert found["a"] == found["b"] == found["c"]
    assert found["a"] == pytest.approx((437, 1.7), rel=0.03)
    assert total("b") / total("a") == pytest.approx(4, rel=0.03)
    assert (found["d"][1], found["e"][0]) == pytest.approx((4, 1000), rel=0.1)


def test_a_resumed_run_and_later_files_keep_the_estimate(monkeypatch):
    for seed, (name, photons) in enumerate({"a": 300, "b": 100, "c": 200}.items()):
        save(name, photons, scene=seed, seed=seed)
    np.save("psf.npy", widefield())
    options = "--psf psf.npy --tile-shape 16 32 64 --max-iterations 2 -o"
    assert run(f"restore in {options} straight") == 0
    computed_tiles(monkeypatch).stop_at = 1
    assert run(f"restore in {options} out") == 130
    save("d", 1000, scene=4, seed=4)
    assert run(f"restore in {options} out --resume") == 0
    save("e", 50, scene=5, seed=5)
    assert run(f"restore in/e.ome.tif {options} out") == 0
    assert cameras() == dict.fromkeys("abcde", cameras("straight")["a"])


def test_a_given_background_is_no_estimate():
    save("a", 100)
    save("b", 100, seed=1)
    batch.restore("in/a.ome.tif", "out", psf=widefield(), background=430, max_iterations=1)
    for folder in ("out", "alone"):
        batch.restore("in/b.ome.tif", folder, psf=widefield(), max_iterations=1)
    assert cameras()["b"] == cameras("alone")["b"]


def test_a_deconvolved_file_is_passed_on_and_the_others_are_restored():
    save("a", 100)
    batch.deconvolve("in/a.ome.tif", "in/b.ome.tif", psf=widefield(), iterations=5)
    np.save("psf.npy", widefield())
    raw, deconvolved = batch.restore("in", "out", psf=widefield())
    assert [one.record["stop_reasons"] for one in (raw, deconvolved)] == [
        ["plateau"],
        ["unchanged"],
    ]
    assert "passed on unchanged" in deconvolved.warnings[0]
    assert run("restore in/b.ome.tif --psf psf.npy -o b.tif --report b.png") == 0
    assert np.array_equal(io.read(deconvolved.output).data, io.read("in/b.ome.tif").data)
