"""The error of `restore` on flawed microscopes; docs/performance.md has the method.

Arguments may name flaws. With `release` among them, the last release is measured too.
"""

import collections
import itertools
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import cle_fft
from benchmarks.common import print_row, release_source, start_table
from benchmarks.judging import best_count_error, nominal_psf
from benchmarks.simulator.acquisition import DECONVOLVED_FLAWS, FLAWS, acquire, error_of

SEED, PHOTONS = 13, (30, 1000, 30_000)
SCENES = [
    ("widefield, water", "organelles"),
    ("widefield, water", "nucleus"),
    ("confocal, water", "organelles"),
    ("confocal, water", "spots"),
]
_RELEASE_JOB = """
import sys, numpy as np, cle_fft
for path in sys.argv[1:]:
    np.save(path + ".npy", cle_fft.restore(**np.load(path)).image)
"""


def released_errors(acquisitions: list) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{number}.npz")) for number in range(len(acquisitions))]
        for path, one in zip(paths, acquisitions, strict=True):
            np.savez(path, image=one.image, psf=nominal_psf(one))
        environment = os.environ | {"PYTHONPATH": release_source(folder)}
        command = [sys.executable, "-W", "ignore", "-c", _RELEASE_JOB, *paths]
        subprocess.run(command, env=environment, check=True)
        pairs = zip(paths, acquisitions, strict=True)
        return [error_of(np.load(path + ".npy"), one.truth) for path, one in pairs]


def mean_and_worst(ratios: np.ndarray) -> str:
    return f"{np.exp(np.log(ratios).mean()):.2f}, {ratios.max():.2f}"


def compare_errors(flaws: list[str]) -> None:
    columns = [
        "Over the best count",
        "Over the input",
        "Over flawless",
        "Above 1.03",
        "Unchanged",
        "Most iterations",
    ]
    columns += ["Over the release"] * ("release" in sys.argv)
    start_table("Errors, as geometric mean and worst of 12 stacks", "Flaw", *columns)
    flawless = None
    for flaw in flaws:
        cases = itertools.product(SCENES, PHOTONS)
        acquisitions = [acquire(*scene, flaw, photons, SEED) for scene, photons in cases]
        found = collections.defaultdict(list)
        for one in acquisitions:
            result = cle_fft.restore(one.image, nominal_psf(one))
            found["ours"].append(error_of(result.image, one.truth))
            found["input"].append(error_of(one.image, one.truth))
            found["best"].append(best_count_error(one))
            found["iterations"].append(result.num_iterations)
        ours, best = np.array(found["ours"]), np.array(found["best"])
        flawless = ours if flawless is None else flawless
        cells = [mean_and_worst(ours / one) for one in (best, found["input"], flawless)]
        cells += [
            np.sum(ours > 1.03 * best),
            found["iterations"].count(0),
            max(found["iterations"]),
        ]
        if "release" in sys.argv:
            over_release = ours / released_errors(acquisitions)
            cells.append(mean_and_worst(over_release))
            print("over the release", over_release.round(2), file=sys.stderr)
        print_row(flaw + " before" * (flaw in DECONVOLVED_FLAWS), *cells)
        print(flaw, (ours / best).round(2), (ours / found["input"]).round(2), file=sys.stderr)


def main() -> None:
    warnings.simplefilter("ignore", RuntimeWarning)
    chosen = [flaw for flaw in FLAWS if flaw in sys.argv] or FLAWS
    compare_errors(list(dict.fromkeys(["none", *chosen])))


if __name__ == "__main__":
    main()
