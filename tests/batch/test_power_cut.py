"""A disk that keeps only what was synced, and yet the journal's newest lines."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from cle_fft import io
from cle_fft._pipeline import journal
from command_line import computed_tiles, plane, run

pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it asks Linux what is synced"),
]
CONVOLVE = "convolve image.npy --kernel psf.npy"
OUTPUTS = ["out.tif", "out.ome.tif", "out.ome.zarr"]


class Disk:
    def __init__(self, monkeypatch):
        self.contents, self.names, self.syncs = {}, {}, 0
        monkeypatch.setattr(os, "fsync", self.sync)

    def sync(self, descriptor):
        self.syncs += 1
        path = Path(f"/proc/self/fd/{descriptor}")
        if path.is_dir():
            self.names[path.stat().st_ino] = os.listdir(path)
        else:
            self.contents[path.stat().st_ino] = path.read_bytes()

    def copy(self, source, target):
        """Make what would be left of a file or a folder."""
        if not source.is_dir():
            target.write_bytes(self.contents.get(source.stat().st_ino, b""))
            return
        target.mkdir()
        for name in self.names.get(source.stat().st_ino, ()):
            if (source / name).exists():
                self.copy(source / name, target / name)


@pytest.mark.parametrize("output", OUTPUTS)
def test_resuming_gives_the_whole_result(random, monkeypatch, output):
    plane(random, 80)
    line, folder = f"{CONVOLVE} --tile-shape 32 32", Path(f"{output}.partial")
    assert run(f"{line} -o whole.tif") == 0
    disk, add, cuts = Disk(monkeypatch), journal.Journal.add, []
    monkeypatch.setattr(journal, "_SYNCING_SHARE", float("inf"))

    def add_and_cut(self, *arguments, **options):
        add(self, *arguments, **options)
        cuts.append(cut := Path(f"cut{len(cuts)}"))
        disk.copy(folder, cut)
        shutil.copy(folder / "tiles.jsonl", cut)

    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "add", add_and_cut)
        assert run(f"{line} -o {output}") == 0
    disk.copy(Path(), Path("after"))
    assert np.array_equal(io.read(f"after/{output}").data, io.read("whole.tif").data)

    computed = computed_tiles(monkeypatch)
    for number in (0, 4):
        (shutil.rmtree if output.endswith("zarr") else os.remove)(output)
        cuts[number].rename(folder)
        # A file that was begun, and whose content never reached the disk.
        for chunk in folder.glob("*/0/c"):
            (chunk / "2").mkdir(exist_ok=True)
            (chunk / "2" / "2").touch()
        computed.clear()
        assert (run(f"{line} -o {output} --resume"), len(computed)) == (0, 8 - number)
        assert np.array_equal(io.read(output).data, io.read("whole.tif").data)


def test_a_file_of_one_tile_needs_no_journal_on_the_disk(random, monkeypatch):
    plane(random, 32)
    disk = Disk(monkeypatch)
    assert run(f"{CONVOLVE} -o out.ome.tif") == 0
    assert len(disk.contents) == len(disk.names) == 1
