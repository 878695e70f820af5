import re

import numpy as np

from cle_fft import batch


def planned(folder, memory):
    """Return the halos' work in percent, the MiB that a tile takes, and the codes of the notes."""
    np.lib.format.open_memmap(folder / "cells.npy", "w+", np.uint16, (30, 700, 700))
    optics = {"na": 1.35, "wavelength": 520, "immersion": "oil", "voxel_size": (0.25, 0.08, 0.08)}
    water = {"sample_index": "water", "depth": 10, "z_direction": "away"}
    (outcome,) = batch.restore(
        folder, folder / "results", axes="ZYX", memory=memory, dry_run=True, **optics, **water
    )
    assert "PSFs are blended" in outcome.summary
    added, taken = re.search(r"adds (\d+)%; memory ([\d,]+) MiB", outcome.summary).groups()
    return int(added), int(taken.replace(",", "")), [note.code for note in outcome.notes]


def test_the_commonest_case_fits_two_gigabytes_and_says_that_it_is_slow(tmp_path):
    _, taken, codes = planned(tmp_path, "2GiB")
    assert taken <= 2048
    assert "slow_path" in codes


def test_in_three_gigabytes_its_halos_cost_little(tmp_path):
    added, taken, codes = planned(tmp_path, "3GiB")
    assert added < 150
    assert taken <= 3072
    assert "slow_path" not in codes
