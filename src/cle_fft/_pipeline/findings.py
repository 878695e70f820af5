"""What the inspection of a job's tiles adds up to, for the record and for the user."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence

from cle_fft._model.records import ChannelRecord
from cle_fft._pipeline.job import Job
from cle_fft._tiled.inspection import Findings
from cle_fft._tiled.tasks import Done
from cle_fft.notes import Note, WarningCode

# A note names so many places, and so many spans of time in each.
_MAX_NAMED = 6
_TEXTS: dict[WarningCode, str] = {
    "input_saturated": (
        "{places}: The detector is saturated. The true brightness was not recorded there, so do "
        "not measure it or the shapes around it. Acquire with less light or gain."
    ),
    "input_blank": (
        "{places}: The image is blank: it holds only noise, or one value. Check the shutter, the "
        "light source and the focus."
    ),
    "psf_too_narrow": (
        "{places}: The PSF seems too narrow: the image's detail ends far short of what it passes, "
        "so the result stays blurred. Unless the specimen has no edge or grain at all, check the "
        "NA, the immersion and the voxel size, or measure the PSF."
    ),
}
FAULT_CODES = tuple(_TEXTS)


def with_findings(
    job: Job, part: int, tiles: Sequence[Done], summary: ChannelRecord
) -> ChannelRecord:
    """Add what is wrong with a channel as it was acquired. A sound one gets no key."""
    has_times = "T" in job.setups[job.parts[part].stack].stack.axes
    times: dict[int, list[Findings]] = defaultdict(list)
    for tile in tiles:
        if tile.findings and tile.findings["voxels"]:
            times[tile.tile[0] if has_times else 0].append(tile.findings)
    shares = {
        time: count / sum(found["voxels"] for found in own)
        for time, own in times.items()
        if (count := sum(found.get("saturated", 0) for found in own))
    }
    record = summary.copy()
    if shares:
        record["saturated_share"] = float(f"{max(shares.values()):.3g}")
        record["saturated_times"] = sorted(shares)
    if blank := [t for t, own in times.items() if all(found.get("is_blank") for found in own)]:
        record["blank_times"] = sorted(blank)
    # One sharp tile shows that the optics can do it.
    verdicts = {found.get("sharpness") for found in times[0]}
    if verdicts - {None} == {"blurrier"} and summary.get("stop_reason") != "unchanged":
        record["is_psf_too_narrow"] = True
    return record


def notes_on(job: Job, found: Sequence[ChannelRecord]) -> list[Note]:
    """Return one for each kind of fault. `found` has an entry for each part."""
    details: dict[WarningCode, Callable[[ChannelRecord, int], str | None]] = {
        "input_saturated": saturation_in_words,
        "input_blank": blankness_in_words,
        "psf_too_narrow": lambda record, _: "" if record.get("is_psf_too_narrow") else None,
    }
    notes = []
    for code, detail_of in details.items():
        places = [
            place_of(job, number) + (f" ({detail})" if detail else "")
            for number, (part, record) in enumerate(zip(job.parts, found, strict=True))
            if (detail := detail_of(record, job.setups[part.stack].stack.lengths["T"])) is not None
        ]
        if places:
            notes.append(Note(code, _TEXTS[code], places=some_of(places, "; ")))
    return notes


def saturation_in_words(record: ChannelRecord, times: int) -> str | None:
    if not (own := record.get("saturated_times")):
        return None
    percent = 100 * record["saturated_share"]
    share = (
        f"{percent:.0f}" if percent >= 10 else f"{percent:.2g}" if percent >= 0.01 else "under 0.01"
    )
    words = f"{'up to ' * (len(own) > 1 and share[0].isdigit())}{share}% of the voxels"
    return f"{words}, {_times_in_words(own, times)}" if times > 1 else words


def blankness_in_words(record: ChannelRecord, times: int) -> str | None:
    if not (own := record.get("blank_times")):
        return None
    return _times_in_words(own, times) if times > 1 else ""


def position_number(job: Job, position: int) -> int | None:
    """Return that in the file, unless the file has no others."""
    number = job.setups[position].position
    return number if number or job.options.position or len(job.setups) > 1 else None


def place_of(job: Job, part: int) -> str:
    channel, position = job.parts[part].group, position_number(job, job.parts[part].stack)
    return f"Channel {channel}" if position is None else f"Position {position}, channel {channel}"


def some_of(names: Sequence[str], separator: str = ", ") -> str:
    more = len(names) - _MAX_NAMED
    return separator.join(names[:_MAX_NAMED]) + f" and {more} more" * (more > 0)


def _times_in_words(own: Sequence[int], times: int) -> str:
    if len(own) == times:
        return "at every time point"
    runs = itertools.groupby(enumerate(own), lambda pair: pair[1] - pair[0])
    spans = [[time for _, time in run] for _, run in runs]
    words = [f"{span[0]} to {span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]
    return f"at t = {some_of(words)}"
