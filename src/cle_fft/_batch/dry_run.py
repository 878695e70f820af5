"""What a dry run says of a job."""

from collections.abc import Sequence
from pathlib import Path

from cle_fft._batch.job import Job
from cle_fft._tiled.driver import Tiles
from cle_fft._words import format_shape


def described_in_words(source: Path, output: Path, job: Job, tiling: Sequence[Tiles]) -> str:
    lines = [f"{source} -> {output} ({job.dtype})"]
    for position, stack in enumerate(job.stacks):
        label = f"Position {position}: axes" if len(job.stacks) > 1 else "Axes"
        lines.append(
            f"  {label} {stack.axes} {format_shape(stack.data.shape)}, {stack.data.dtype}, "
            f"voxel size {format_shape(stack.voxel_size_um)} um"
        )
        for number in job.parts_at(position):
            tiles = tiling[number]
            layout, method = tiles.layout, tiles.part.method
            lines += [
                f"  Channel {tiles.part.group}: PSF {format_shape(method.kernel.shape)}, "
                f"{job.kernels[number].origin}",
                f"    {layout.tiles} tile(s) of {format_shape(layout.core[tiles.batch_axes :])}; "
                f"the halo of {format_shape(method.halo)} adds {layout.overhead:.0%}; memory "
                f"{tiles.nbytes / 2**20:,.0f} MiB",
            ]
    return "\n".join(lines)
