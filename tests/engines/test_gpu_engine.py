"""The GPU engine is right however a job is cut into stages, and stays within any GPU's limits."""

import dataclasses
import math

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl as cl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
from cle_fft import Convolution, RichardsonLucy
from cle_fft._convolution import _describe_job
from cle_fft._device.context import current_device
from cle_fft._device.programs import Program, load_program
from cle_fft._engines.gpu import convolver, planner, stages
from reference import assert_close
from small_blocks import use_small_blocks

pytestmark = pytest.mark.usefixtures("gpu_engine", "empty_cache")


@pytest.fixture
def launches(monkeypatch):
    """The name, work-groups, items of a group and local bytes of each launch."""
    launch, seen = Program.launch, []

    def recorded(self, name, groups, *arguments):
        local_bytes = sum(one.size for one in arguments if isinstance(one, cl.LocalMemory))
        seen.append((name, groups, self.sweep.group, local_bytes))
        launch(self, name, groups, *arguments)

    monkeypatch.setattr(Program, "launch", recorded)
    return seen


def assert_convolves_and_deconvolves(random, shape, taps, boundary="reflect"):
    image, kernel = 100 + random.poisson(3, shape), random.random(taps)
    plan = Convolution(kernel, shape, boundary=boundary)
    expected = reference.convolve(image, kernel, boundary)
    assert_close(plan(image), expected)
    assert np.vdot(plan.adjoint(image).get(), image) == pytest.approx(
        np.vdot(image, expected), 1e-5
    )
    options = {"accelerate": True, "regularization": 0.002, "background": 50}
    assert_close(
        RichardsonLucy(kernel, shape, **options)(image, 3),
        reference.richardson_lucy(image, kernel, 3, **options),
        1e-4,
    )


@given(
    st.lists(st.tuples(st.integers(1, 70), st.integers(1, 9)), min_size=1, max_size=3),
    st.sampled_from(["constant", "nearest", "reflect", "wrap"]),
)
def test_every_axis_in_several_pieces(monkeypatch, sizes, boundary):
    use_small_blocks(monkeypatch.setattr)
    shape, taps = zip(*sizes, strict=True)
    random = np.random.default_rng(0)
    assert_convolves_and_deconvolves(random, (2, *shape), taps, boundary)
    image = random.normal(size=shape)
    assert_close(cle.forward_fft(image), np.fft.fftn(image))


@pytest.mark.parametrize(
    ("shape", "taps"),
    [
        ((2, 300_000), (192_000,)),
        ((5, 9000), (2, 7)),
        ((5000, 9), (7, 2)),
        ((2500, 3, 4), (5, 2, 2)),
    ],
)
def test_axes_longer_than_local_memory(random, shape, taps):
    assert_convolves_and_deconvolves(random, shape, taps)


def test_kernels_compiled_for_one_shape(monkeypatch, random):
    monkeypatch.setattr(convolver, "_FIXED_CELLS_IF_CYCLING", 0)
    image, psf = random.poisson(5, (2, 9, 100, 131)), random.random((4, 5, 9))
    assert_close(
        RichardsonLucy(psf, image.shape)(image, 3), reference.richardson_lucy(image, psf, 3)
    )


def test_a_long_launch_is_made_in_parts(monkeypatch, random, launches):
    monkeypatch.setattr(stages, "_MAX_CELLS_ON_A_CARD", 8000)
    image, psf = random.random((3, 90, 140)), random.random((5, 4))
    plan = RichardsonLucy(psf, image.shape)
    assert_close(plan(image, 2), reference.richardson_lucy(image, psf, 2))
    steps = plan.steps(image, hold_out=True)
    launches.clear()
    error_in_parts = next(steps).held_out_error()
    assert [name for name, *_ in launches].count("turn_stage") > 4
    monkeypatch.setattr(stages, "_MAX_CELLS_ON_A_CARD", 2**28)
    assert next(plan.steps(image, hold_out=True)).held_out_error() == error_in_parts


@pytest.mark.parametrize(
    ("shape", "taps", "count"), [((9, 100, 130), (4, 5, 9), 8), ((100, 130), (5, 9), 4)]
)
def test_the_launches_of_an_iteration(random, launches, shape, taps, count):
    steps = RichardsonLucy(random.random(taps), shape, accelerate=True).steps(random.random(shape))
    launches.clear()
    next(steps)
    assert len(launches) == count
    assert all(items <= 256 and 0 < local <= 32 << 10 for _, _, items, local in launches)


def test_a_kernel_that_takes_fewer_items_than_the_device_gets_a_smaller_group(
    random, launches, monkeypatch, request
):
    asked = cl.Kernel.get_work_group_info

    def limited(kernel, name, device):
        is_limited = name == cl.kernel_work_group_info.WORK_GROUP_SIZE
        is_limited &= kernel.function_name == "product_stage"
        return 48 if is_limited else asked(kernel, name, device)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", limited)
    load_program.cache_clear()
    request.addfinalizer(load_program.cache_clear)
    image, kernel = random.random((30, 40)), random.random((3, 4))
    assert_close(Convolution(kernel, image.shape)(image), reference.convolve(image, kernel))
    items = {name: items for name, _, items, _ in launches}
    assert (items["product_stage"], items["load_stage"]) == (32, 128)


@given(
    st.tuples(st.integers(1, 64), st.integers(1, 2048), st.integers(1, 2048)), st.integers(1, 255)
)
def test_stacks_take_three_stages_that_fit_local_memory(shape, taps):
    depth, height, width = (length + taps - 1 for length in shape)
    grid = planner.choose_grid((depth, height, -(-width // 2)))
    planned = planner.plan_stages(grid, 2)
    assert len(planned) <= 3
    assert all(8 * (stage.cells + stage.cells // 16) <= 32 << 10 for stage in planned)


def test_the_largest_stack_fits_the_time_of_a_launch_on_an_integrated_gpu():
    device = dataclasses.replace(current_device(), is_cpu=False, shares_host_memory=True)
    job = _describe_job((64, 2048, 2048), (33, 33, 33), "nearest", correlate=False)
    planned = convolver.GpuConvolver(device, job)._stages
    for stage in planned.stages:
        parts = planned.parts(stage, 1, len(planned.planes))
        assert sum(map(len, parts)) * stage.cells >= math.prod(job.steps[0].source_shape) // 2
        assert max(map(len, parts)) * stage.cells <= 2**26


@pytest.mark.parametrize("faulty", ["load", "forward", "product", "inverse", "turn"])
def test_one_wrong_cell_fails_the_check(monkeypatch, random, faulty):
    launch = stages.Stages.launch

    def spoiled(self, program, kernel, stage, work, *rest):
        launch(self, program, kernel, stage, work, *rest)
        if kernel == f"{faulty}_stage":
            values = work.get()
            values[7001] += 3 * values.std()
            work.set(values)

    monkeypatch.setattr(stages.Stages, "launch", spoiled)
    with pytest.raises(RuntimeError, match=r"wrong answer.*driver"):
        RichardsonLucy(random.random((4, 5, 9)), (9, 100, 130))
