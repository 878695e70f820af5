"""Comparing a job with what an earlier run stored, whichever release that was."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from cle_fft._blur.reach import MIN_HALO_ITERATIONS
from cle_fft._model.records import Parameters, Record
from cle_fft._pipeline.job import Job, as_stored
from cle_fft._tiled.tasks import Done
from cle_fft._tiled.tiles import Tiles
from cle_fft._version import __version__

# Both called themselves 0.1.0. They wrote unfinished runs of format 1 and 2.
FIRST, SECOND = "first", "second"
# Of a PSF's description: what another version may have chosen otherwise, given the same options.
_CHOSEN = {
    "model", "shape", "vectorial", "excitation_nm", "z_direction", "depth_um", "varying",
    "prepared", "pinhole_au",
}  # fmt: skip
_DELTAVISION = (".dv", ".r3d", ".d3d")


def release_of(record: Record) -> str:
    """The second release marks the results that differ from the first's."""
    if record.get("version") != "0.1.0":
        return record.get("version", "")
    return SECOND if "revisions" in record else FIRST


def changed_options(job: Job, earlier: Parameters, release: str) -> list[str]:
    """Name those that differ. One that is None equals one that is absent."""
    then, now = (_comparable(parameters, release) for parameters in (earlier, job.parameters))
    return sorted(name for name in {*then, *now} if then.get(name) != now.get(name))


def was_read_otherwise(job: Job, release: str) -> bool:
    """Tell whether that release saw other values or axes in the input; see CHANGELOG.md."""
    name = job.source.get("name", "").lower() if job.source else ""
    is_colour = any(channel.name in ("red", "blue") for s in job.stacks for channel in s.channels)
    has_gaps = any(stack.valid is not None for stack in job.stacks)
    return release in (FIRST, SECOND) and (
        name.endswith(_DELTAVISION) or (name.endswith(".nd2") and is_colour) or has_gaps
    )


def outdated_parts(
    job: Job,
    earlier: Parameters,
    release: str,
    tiling: Sequence[Tiles] = (),
    done: Sequence[Done] = (),
) -> set[int]:
    """Return those whose values that release gave otherwise; see CHANGELOG.md.

    `tiling` and `done` are those of its unfinished run.
    """
    if release == __version__:
        return set()
    if (
        release not in (FIRST, SECOND)
        or earlier["command"] == "restore"
        or was_read_otherwise(job, release)
    ):
        return set(range(len(job.parts)))
    psfs = [pair for position in earlier["psf"] for pair in enumerate(position)]
    outdated = {
        number
        for number, part in enumerate(job.parts)
        if (part.channel, as_stored(job.kernel_of(part).description)) not in psfs
        or (release == FIRST and part.method.needs_sample)  # It has a background.
    }
    if release == FIRST:
        outdated |= {tile.part for tile in done if tile.chosen}
        outdated |= {
            number
            for number, tiles in enumerate(tiling)
            if tiles.is_cut and (tiles.part.method.iterations or 0) > MIN_HALO_ITERATIONS
        }
    return outdated


def _comparable(parameters: Mapping[str, Any], release: str) -> dict[str, Any]:
    values, ignored = dict(parameters), set() if release == __version__ else _CHOSEN
    if "finds_faults" in values:
        values["no_auto_mask"] = not values.pop("finds_faults")
    positions = (
        [{key: value for key, value in psf.items() if key not in ignored} for psf in channels]
        for channels in values.get("psf") or []
    )
    psfs = {json.dumps(channels, sort_keys=True) for channels in positions}
    return values | {"psf": psfs, "zarr_version": values.get("zarr_version", "0.5")}
