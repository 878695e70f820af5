import re

import numpy as np

from cle_fft import batch


def test_the_commonest_case_is_planned_within_two_gigabytes(tmp_path):
    np.lib.format.open_memmap(tmp_path / "cells.npy", "w+", np.uint16, (30, 700, 700))
    optics = {"na": 1.35, "wavelength": 520, "immersion": "oil", "voxel_size": (0.25, 0.08, 0.08)}
    water = {"sample_index": "water", "depth": 10, "z_direction": "away"}
    (outcome,) = batch.restore(
        tmp_path, tmp_path / "results", axes="ZYX", memory="2GiB", dry_run=True, **optics, **water
    )
    assert "PSFs are blended" in outcome.summary
    added, memory = re.search(r"adds (\d+)%; memory ([\d,]+) MiB", outcome.summary).groups()
    assert int(added) < 300
    assert int(memory.replace(",", "")) <= 2048
