"""A GPU with so little local memory that small jobs need all the stages of huge ones."""

import functools

from cle_fft._engines.gpu import convolver, planner, transform


def use_small_blocks(assign):
    """`assign` is `setattr`, or monkeypatch's."""
    for name, cells in [("_MAX_CELLS", 24), ("_MAX_PIECE", 12), ("_GOOD_CELLS", 16)]:
        assign(planner, name, cells)
    # Fresh caches, so that these plans and the usual ones never meet.
    for name in ("choose_grid", "plan_stages", "_pieces"):
        fresh = functools.cache(getattr(planner, name).__wrapped__)
        for module in (planner, convolver, transform):
            if hasattr(module, name):
                assign(module, name, fresh)
