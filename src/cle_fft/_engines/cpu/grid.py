"""The memory layout of a tile's grid; see grid.cl."""

from typing import NamedTuple

import numpy as np

from cle_fft._device.programs import longs
from cle_fft._engines.interface import Triple
from cle_fft._engines.lines import cheapest_passes, packed_radices, twiddles_and_roots

# As BURST_BYTES in lookahead.cl, and BLOCK, MARGIN and `term_length` in sums.cl.
_CHUNK_BYTES = 512
SUMS_AT_ONCE, _MARGIN_CELLS, VECTORS_BESIDE_TAPS = 8, 11, 4


class Plane(NamedTuple):
    """A real plane of twice `complex_rows` rows. A folded one holds a single long line."""

    complex_rows: int
    row_length: int
    is_folded: bool
    lanes: int = 8

    @property
    def cell_bytes(self) -> int:
        """A cell is one complex number in each lane."""
        return 8 * self.lanes

    @property
    def chunk_cells(self) -> int:
        return _CHUNK_BYTES // self.cell_bytes

    @property
    def shape(self) -> tuple[int, int]:
        rows = 2 * self.complex_rows
        return (1, rows * self.row_length) if self.is_folded else (rows, self.row_length)

    @property
    def bands(self) -> int:
        return -(-self.complex_rows // self.lanes)

    @property
    def band_cells(self) -> int:
        return self.pitch * self.lanes

    @property
    def pitch(self) -> int:
        """Cells from one row to the next, before the plane is turned."""
        cells = -(-self.row_length // self.lanes)
        # Rows a large power of two apart would compete for the same cache sets.
        return cells + (cells * self.cell_bytes % 2048 == 0)

    @property
    def spectrum_cells(self) -> int:
        return self.bands * self.band_cells

    @property
    def spaced_cells(self) -> int:
        """Cells from one plane's spectrum to the next: an odd number of chunks, likewise."""
        return (self.spectrum_cells // self.chunk_cells | 1) * self.chunk_cells


class Grid(NamedTuple):
    depth: int
    plane: Plane

    @property
    def shape(self) -> Triple:
        return (self.depth, *self.plane.shape)

    @property
    def scratch_cells(self) -> int:
        plane = self.plane
        if self.depth == 1:
            return plane.band_cells + plane.spectrum_cells
        along_z = (self.depth + 2) * plane.chunk_cells, 2 * (self.depth + 2 * _MARGIN_CELLS)
        return max(plane.band_cells, *along_z)

    @property
    def line_lengths(self) -> Triple:
        return self.depth, self.plane.complex_rows, self.plane.row_length

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the twiddles of all three axes, and the root of each row of the plane."""
        (depth, _), (column, row_roots), (row, _) = (
            twiddles_and_roots(cheapest_passes(length).radices, turns)
            for length, turns in zip(self.line_lengths, (0, 0.25, 0), strict=True)
        )
        row_roots = np.pad(row_roots, (0, -len(row_roots) % self.plane.lanes))
        return np.concatenate([depth, column, row]), row_roots

    def packed(self, work_planes: int, workers: int) -> np.void:
        """Return the `grid` struct, for `work_planes` spectra per tile."""
        lines, first_twiddle = [], 0
        for length in self.line_lengths:
            lines += [length, packed_radices(length), first_twiddle]
            first_twiddle += length - 1
        plane = self.plane
        return longs(
            *lines,
            plane.is_folded,
            plane.bands,
            plane.band_cells,
            plane.pitch,
            plane.spaced_cells,
            work_planes,
            self.scratch_cells,
            workers,
        )
