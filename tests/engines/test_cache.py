"""The plan cache, threads and device switches."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl as cl
import pytest

import cle_fft
import reference
from cle_fft._device.programs import Program
from reference import assert_close

pytestmark = pytest.mark.usefixtures("empty_cache")


def live_device_bytes():
    gc.collect()
    buffers = {
        item.base_data.int_ptr: item.base_data.size
        for item in gc.get_objects()
        if issubclass(type(item), cl.array.Array) and hasattr(item.base_data, "int_ptr")
    }
    return sum(buffers.values())


def test_many_shapes_stay_within_the_limit(cpu_engine, random):
    kernel, before = random.random((5, 5)), live_device_bytes()
    cle_fft.set_cache_limit(500_000)
    for side in range(20, 220):
        cle.convolve_fft(np.ones((side, 60)), kernel)
        assert 0 < cle_fft.cache_info().nbytes <= 500_000
    assert live_device_bytes() - before < 520_000
    cle_fft.clear_cache()
    assert cle_fft.cache_info() == (0, 0)
    assert live_device_bytes() <= before


def test_one_shape_many_times_keeps_one_plan(engine, random):
    image, kernel = cle.push(random.random((21, 26))), cle.push(random.random((4, 7)))
    cle.convolve_fft(image, kernel)
    info, held = cle_fft.cache_info(), live_device_bytes()
    for _ in range(1000):
        cle.convolve_fft(image, kernel)
    assert (cle_fft.cache_info(), live_device_bytes()) == (info, held)


def test_a_plan_above_the_limit_is_used_but_not_kept(cpu_engine, random):
    image, kernel = random.random((21, 26)), random.random((4, 7))
    cle.convolve_fft(image, kernel)
    cle_fft.set_cache_limit(0)
    assert cle_fft.cache_info().plans == 0
    assert_close(cle.convolve_fft(image, kernel), reference.convolve(image, kernel))
    assert cle_fft.cache_info().plans == 0
    with pytest.raises(ValueError, match="got -1"):
        cle_fft.set_cache_limit(-1)


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_a_new_small_shape_compiles_nothing_on_our_engines(name, monkeypatch):
    monkeypatch.setenv("CLE_FFT_ENGINE", name)

    def run(shape):
        for operation in (cle.convolve_fft, cle.deconvolve_richardson_lucy):
            operation(np.ones(shape), np.ones((3,) * len(shape)))

    run((9, 9))
    builds = []
    monkeypatch.setattr(Program, "__init__", lambda *arguments: builds.append(arguments))
    for shape in [(5000,), (333, 77), (9, 50, 61)]:
        run(shape)
    assert builds == []


def test_threads_get_what_one_thread_gets(engine, random):
    jobs = [(random.random((21, 26)), random.random((4, 7))) for _ in range(48)]
    shared = cle_fft.RichardsonLucy(jobs[0][1], (21, 26))

    def run(job):
        image, kernel = job
        results = (
            cle.convolve_fft(image, kernel),
            cle.deconvolve_richardson_lucy(image, kernel, num_iterations=3),
            cle.inverse_fft(cle.forward_fft(image) * 2),
            shared(image, 3),
        )
        return [result.get() for result in results]

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(run, jobs))
    assert np.array_equal(together, [run(job) for job in jobs])


def test_calls_follow_cle_to_a_new_context(engine, random, switch_context):
    image, kernel = random.random((21, 26)), random.random((4, 7))
    cle.convolve_fft(image, kernel)
    plans = cle_fft.cache_info().plans
    for change in (cle.select_device, switch_context):
        change()
        result = cle.convolve_fft(image, kernel)
        assert result.queue == cle.get_device().queue
        assert_close(result, reference.convolve(image, kernel))
        assert cle_fft.cache_info().plans == plans
