"""A job whose stored planes stand for runs of equal ones."""

from unittest import mock

import numpy as np
import pyopencl.array as cl_array
import pytest
from scipy import signal

from cle_fft._device.context import current_device
from cle_fft._engines import cpu, select_engine
from cle_fft._engines.cpu.grid import Grid, Plane
from cle_fft._engines.cpu.tiling import Tiling
from cle_fft._engines.interface import Job, Step
from reference import assert_close


def check(runs, kernel, random, plane=(12, 14)):
    device, state = current_device(), random.random((len(runs), *plane), np.float32)
    image = signal.fftconvolve(np.repeat(state, runs, axis=0), kernel, "valid")
    back = np.add.reduceat(signal.correlate(image, kernel), np.cumsum([0, *runs[:-1]]))
    shift = tuple(taps - 1 for taps in kernel.shape)
    step = Step((sum(runs), *plane), image.shape, shift, correlate=False)
    job = Job(1, kernel.shape, (step, step.transposed()), cycles=True, runs=runs)
    convolver = select_engine(device).convolver(job)
    convolver.allocate()
    taps, state, blurred = (
        cl_array.to_device(device.queue, np.float32(values))
        for values in (kernel, state, 0 * image)
    )
    convolver.load_kernel(taps)
    convolver.run(step, state, blurred)
    assert_close(blurred, image)
    convolver.start_cycles(state)
    convolver.cycle(state, (), ())
    assert_close(state, back)
    convolver.cycle(state, (), ())
    image = signal.fftconvolve(np.repeat(back, runs, axis=0), kernel, "valid")
    assert_close(
        state, np.add.reduceat(signal.correlate(image, kernel), np.cumsum([0, *runs[:-1]]))
    )


@pytest.mark.parametrize("runs", [(4, 2, 1, 1, 1, 1, 1, 2, 5), (1, 1, 1, 1, 1, 3, 2, 2, 6)])
def test_it_is_the_job_on_repeated_planes(engine, random, runs):
    check(runs, random.random((11, 3, 4)), random)


@pytest.mark.parametrize("terms", [0, 1, 2])
@pytest.mark.parametrize("tile", [None, Grid(18, Plane(6, 12, is_folded=False))])
def test_each_way_along_z_and_in_tiles(cpu_engine, random, monkeypatch, terms, tile):
    kernel = random.random((11, 3, 3))
    if tile:
        monkeypatch.setattr(cpu, "choose_tiling", lambda job, cores, _: Tiling(job, tile, cores))
    with mock.patch.object(Tiling, "terms", return_value=terms):
        check((4, 2, 1, 1, 1, 1, 1, 2, 5), kernel + kernel[:, ::-1, ::-1], random, (19, 21))
