"""One accelerated deconvolution from start to stop, with a hook for whoever watches it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cle_fft import _checks
from cle_fft._deconvolve.stopping import Spread, StopReason, reason_to_stop, spread_of
from cle_fft._device.context import current_device
from cle_fft._device.inputs import packed
from cle_fft._device.outputs import placed_like
from cle_fft._device.summary import summarise
from cle_fft._device.warn import warn
from cle_fft._richardson_lucy import Iterate, RichardsonLucy, with_cached_plan

# Called after each iteration, with the held-out errors so far. It cancels the run by raising.
Watcher = Callable[[Iterate, Sequence[float]], object]


class Settings(NamedTuple):
    num_iterations: int | None = None
    regularization: float = 0.0
    background: float = 0.0
    max_iterations: int = 250


@dataclass(frozen=True, eq=False)
class Deconvolved:
    """What `deconvolve` returns."""

    image: Any = field(repr=False)
    num_iterations: int
    stop_reason: StopReason
    history: tuple[float, ...] = field(repr=False)


def unwatched(_step: Iterate, _history: Sequence[float]) -> None:
    """The watcher of a run that nobody follows."""


def restore(image: Any, psf: Any, settings: Settings, mask: Any, watch: Watcher) -> Deconvolved:
    device = current_device()
    image, psf = _checks.image_and_kernel(device, image, "image", psf, "psf")
    count = settings.num_iterations

    def run(plan: RichardsonLucy) -> Deconvolved:
        history: list[float] = []
        reason: StopReason = "fixed"
        steps = plan.steps(image, mask=mask, hold_out=count is None)
        if count is None:
            spread = spread_of(summarise(device, packed(device, psf)).totals(), psf.size)
            reason = _iterate_until_flat(steps, spread, settings.max_iterations, history, watch)
        # After an automatic count comes one last iteration, on all voxels.
        for _ in range(count or 1):
            last = next(steps)
            watch(last, history)
        restored = placed_like(device, last.estimate(), image)
        return Deconvolved(restored, last.iteration, reason, tuple(history))

    return with_cached_plan(
        device,
        psf,
        image.shape,
        run,
        accelerate=True,
        regularization=settings.regularization,
        background=settings.background,
    )


def warn_of_cap(cap: int) -> None:
    warn(
        f"The fit was still improving at the cap of {cap} iterations, as it does on data with "
        "very little noise. For more, choose the number of iterations yourself."
    )


def _iterate_until_flat(
    steps: Iterator[Iterate], spread: Spread, cap: int, history: list[float], watch: Watcher
) -> StopReason:
    reason = None
    while reason is None:
        step = next(steps)
        history.append(step.held_out_error())
        watch(step, history)
        reason = reason_to_stop(history, spread)
        if reason is None and step.iteration + 1 >= cap:
            reason = "cap"
    step.end_hold_out()
    return reason
