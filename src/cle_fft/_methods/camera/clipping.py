"""A black level that cuts off the dark. A voxel on it holds at most that much light."""

import numpy as np

_SOME = 0.01
_COMPARED, _PILE = 4, 2
# A block with so few voxels cut off has nearly all its noise.
_FEW = 0.02
# Of the voxels beside a cut-off one, the share with another on their far side. Single photons in
# the dark have 0.4 and more.
_RAGGED = 0.2
_FEWEST_EDGES, _FEWEST_BLOCKS = 30, 6


def black_level_in(blocks: np.ndarray) -> float | None:
    """Return the lowest value if voxels pile up on it, as they also do in counts of few photons."""
    lowest = float(blocks.min(initial=np.inf))
    is_above = blocks > lowest
    if not is_above.any() or (piled := is_above.size - is_above.sum()) < _SOME * blocks.size:
        return None
    counts = np.unique(blocks[is_above], return_counts=True)[1]
    return lowest if piled > _PILE * counts[:_COMPARED].mean() else None


def uncut(blocks: np.ndarray, level: float) -> np.ndarray:
    return blocks[_cut_shares(blocks, level) <= _FEW]


def least_cut(blocks: np.ndarray, level: float) -> np.ndarray:
    shares = _cut_shares(blocks, level)
    return blocks[np.argsort(shares, kind="stable")[: max(np.sum(shares < 1) // 4, _FEWEST_BLOCKS)]]


def _cut_shares(blocks: np.ndarray, level: float) -> np.ndarray:
    return np.mean(blocks.reshape(len(blocks), -1) == level, axis=1)


def depth_at_edges(blocks: np.ndarray, level: float) -> float | None:
    """Guess how far the true dark lies below `level`, if objects end on it at a clean edge.

    Blurred light about halves from one voxel to the next there, so it is the edge's height.
    """
    before, middle, after = (np.s_[..., n : blocks.shape[-1] - 2 + n] for n in range(3))
    is_cut = blocks == level
    is_edge = ~is_cut[middle] & (is_cut[before] | is_cut[after])
    if is_edge.sum() < _FEWEST_EDGES or (is_cut[before] & is_cut[after])[is_edge].mean() > _RAGGED:
        return None
    return float(np.median(blocks[middle][is_edge])) - level
