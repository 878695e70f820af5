"""Runs every kernel on small cases. test_oclgrind.py starts this under the simulator."""

import dataclasses
import sys
from unittest import mock

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl as cl
import pyopencl.array as cl_array
from scipy import signal

import cle_fft
import reference
from cle_fft import Convolution, RichardsonLucy
from cle_fft._device import context, programs
from cle_fft._engines import cpu, select_engine
from cle_fft._engines.cpu.grid import Grid, Plane
from cle_fft._engines.cpu.tiling import Tiling
from cle_fft._engines.gpu import convolver, stages
from cle_fft._methods.adaptive import frame
from cle_fft._methods.adaptive.margins import Margins
from reference import assert_close
from small_blocks import use_small_blocks

random = np.random.default_rng(0)


def convolve_and_deconvolve(shape, kernel_shape):
    image, kernel = random.random(shape), random.random(kernel_shape)
    assert_close(Convolution(kernel, shape)(image), reference.convolve(image, kernel))
    plan = Convolution(kernel, shape, boundary="reflect")
    expected = reference.convolve(image, kernel, "reflect")
    assert_close(plan(image), expected)
    assert np.isclose(np.vdot(plan.adjoint(image).get(), image), np.vdot(image, expected))
    assert_close(
        RichardsonLucy(kernel, shape, accelerate=True, regularization=0.002)(image, 2),
        reference.richardson_lucy(image, kernel, 2, True, 0.002),
    )


def each_way_along_z():
    image, kernel = random.random((5, 4, 9)), random.random((3, 3, 3))
    for terms, taps in enumerate([kernel, kernel + kernel[:, ::-1, ::-1], kernel]):
        with mock.patch.object(Tiling, "terms", return_value=terms):
            assert_close(Convolution(taps, image.shape)(image), reference.convolve(image, taps))


def hold_out_and_mask():
    image, mask = random.random((9, 11)), random.random((9, 11)) > 0.2
    plan = RichardsonLucy(cle.push(random.random((4, 3))), image.shape, background=0.1)
    plan.replace_psf(cle.push(random.random((4, 3))))
    steps = plan.steps(image, mask=mask, hold_out=True)
    step = next(steps)
    assert 0 < step.held_out_error() < 1
    assert np.isfinite(next(steps).estimate().get()).all()
    with cle_fft.notes.collecting():
        assert cle_fft.deconvolve(image, np.ones((4, 3)), max_iterations=2).image.min() >= 0


def restore():
    for shape, taps in [((9, 11), (3, 4)), ((3, 5, 12), (2, 3, 3))]:
        image = random.poisson(30, shape)
        options = {"background": 0, "gain": 1, "mask": None, "max_iterations": 4}
        assert np.isfinite(cle_fft.restore(image, random.random(taps), **options).image).all()


def restore_with_short_margins():
    image, psf = random.poisson(30, (2, 3, 5)), random.random((7, 5, 5))
    with (
        mock.patch.object(frame, "margins_for", return_value=Margins(1, (1, 1, 1))),
        frame.started(frame.Exposure(np.float32(image)), np.float32(psf), 1) as run,
    ):
        run.iterate()
        run.iterate()
        assert np.isfinite(run.estimate().get()).all()


def vary_with_depth():
    varying = cle_fft.psf.DepthVaryingPsf(random.random((2, 3, 2, 2)), [0, 2])
    result = cle_fft.deconvolve(random.random((3, 3, 4)), varying, num_iterations=1)
    assert np.isfinite(result.image).all()


def transform_and_convert(queue):
    image = random.integers(0, 99, (3, 5, 6)).astype(np.uint16)
    spectrum = cle.forward_fft(cl_array.to_device(queue, image))
    assert_close(abs(spectrum.conj()[:, ::-1]), np.abs(np.fft.fftn(image))[:, ::-1])
    assert_close(cle.inverse_fft(spectrum * 2, cle.create(image.shape, np.uint8)), 2 * image)


def sums_of_products():
    signals, weight, bias = (
        random.random(shape, np.float32) for shape in ((2, 2, 45), (3, 2, 4), 3)
    )
    for stride in (1, 2):
        expected = reference.conv1d(signals, weight, bias, stride, 1)
        assert_close(cle_fft.conv1d(signals, weight, bias, stride, 1), expected)
    first, second = random.random((3, 4)) + 1j, random.random((2, 3))
    for method in ("direct", "fft"):
        assert_close(
            cle_fft.signal.convolve(first, second, "full", method), signal.convolve(first, second)
        )


def race_on_purpose(queue):
    source = "kernel void race(global int *out) { out[0] = get_global_id(0); }"
    out = cl_array.empty(queue, 1, np.int32)
    cl.Program(queue.context, source).build().race(queue, (4,), (1,), out.data).wait()


def main(mode):
    device = context.current_device()
    assert device.platform == "Oclgrind"
    if mode == "race":
        return race_on_purpose(device.queue)
    device = dataclasses.replace(device, is_cpu=mode == "as-cpu", compute_units=2)
    context._describe = lambda queue: device
    stages._SHARED_GROUP = 8  # The simulator takes as long over an idle item as over a busy one.
    launch = programs.Program.launch
    programs.Program.launch = lambda self, name, *rest: (print(name), launch(self, name, *rest))
    for case in [
        ((2, 70), (6,)),
        ((9, 11), (4, 3)),
        ((3, 6, 13), (2, 3, 4)),
        ((2, 70, 2, 2), (3, 1, 2)),
    ]:
        convolve_and_deconvolve(*case)
    hold_out_and_mask()
    restore()
    restore_with_short_margins()
    vary_with_depth()
    sums_of_products()
    transform_and_convert(device.queue)
    if select_engine(device).name == "cpu":
        each_way_along_z()
        for depth, case in [(1, ((19, 21), (3, 4))), (4, ((5, 17, 12), (2, 3, 4)))]:
            grid = Grid(depth, Plane(6, 12, is_folded=False))
            cpu.choose_tiling = lambda job, cores, _, grid=grid: Tiling(job, grid, cores)
            convolve_and_deconvolve(*case)
    if select_engine(device).name == "gpu":
        assert_close(cle.forward_fft(np.arange(11)), np.fft.fft(np.arange(11)))
        use_small_blocks(setattr)
        for case in [((70,), (6,)), ((13, 2, 2), (3, 1, 2)), ((3, 9, 5), (2, 2, 2))]:
            convolve_and_deconvolve(*case)
        convolver._FIXED_CELLS_IF_CYCLING = 0
        convolve_and_deconvolve((2, 3, 5), (2, 2, 3))


if __name__ == "__main__":
    main(sys.argv[1])
