"""What a deconvolution costs around its iterations, once its plan is cached."""

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl as cl
import pytest

import reference
from cle_fft import RichardsonLucy, cache_info, deconvolve
from cle_fft._device.programs import Program
from reference import assert_close

SHAPE = (40, 46)
IMAGE_BYTES = 4 * 40 * 46

pytestmark = pytest.mark.usefixtures("engine", "empty_cache")


class Counter:
    """Records allocations, reads from the device and launches."""

    def __init__(self, monkeypatch):
        self.allocations, self.reads, self.launches = [], [], []
        counter, copy, launch = self, cl.enqueue_copy, Program.launch

        class CountedBuffer(cl.Buffer):
            def __init__(self, *arguments, **options):
                super().__init__(*arguments, **options)
                counter.allocations.append(self.size)

        def counted_copy(queue, target, source, **options):
            self.reads += [target.nbytes] if isinstance(target, np.ndarray) else []
            return copy(queue, target, source, **options)

        def counted_launch(program, name, *arguments, **options):
            self.launches.append(name)
            return launch(program, name, *arguments, **options)

        monkeypatch.setattr(cl, "Buffer", CountedBuffer)
        monkeypatch.setattr(cl, "enqueue_copy", counted_copy)
        monkeypatch.setattr(Program, "launch", counted_launch)


@pytest.fixture
def psf():
    return reference.gaussian(1.5, (11, 11)).astype(np.float32)


@pytest.fixture
def image(random):
    return random.poisson(30, SHAPE).astype(np.float32)


@pytest.mark.parametrize(("place", "reads"), [(np.copy, 1), (cle.push, 2)])
def test_an_unchanged_psf_is_not_transformed_or_weighed_again(
    image, psf, monkeypatch, place, reads
):
    image, first, equal = cle.push(image), place(psf), place(psf)
    counter = Counter(monkeypatch)
    deconvolve(image, first, num_iterations=2)
    assert {"normalise_psf", "invert_weights"} <= set(counter.launches)
    counter = Counter(monkeypatch)
    deconvolve(image, equal, num_iterations=2)
    assert not {"normalise_psf", "invert_weights"} & set(counter.launches)
    assert counter.reads == [16] * reads


@pytest.mark.parametrize("place", [np.copy, cle.push])
@pytest.mark.parametrize(
    "options",
    [{"num_iterations": 2}, {}, {"background": 25, "mask": np.arange(46) != 9}],
    ids=["fixed", "automatic", "all options"],
)
def test_a_warm_call_allocates_only_its_output(image, psf, monkeypatch, place, options):
    image, psf, other_psf = place(image), place(psf), place(psf**2)
    deconvolve(image, psf, **options)
    counter = Counter(monkeypatch)
    deconvolve(image, psf, **options)
    deconvolve(image, other_psf, **options)
    assert counter.allocations == [IMAGE_BYTES] * 2


@pytest.mark.parametrize("place", [np.copy, cle.push])
def test_a_psf_that_is_changed_in_place_takes_effect(image, psf, place):
    held = place(psf)
    deconvolve(image, held, num_iterations=3)
    psf[4, 7] = 0.1
    if isinstance(held, np.ndarray):
        held[...] = psf
    else:
        held.set(psf)
    result = deconvolve(image, held, num_iterations=3).image
    assert_close(result, reference.richardson_lucy(image, psf, 3, True))


@pytest.mark.parametrize("place", [np.copy, cle.push])
def test_a_refused_psf_is_refused_again_and_spoils_nothing(image, psf, place):
    expected = deconvolve(image, psf, num_iterations=3).image
    for _ in range(2):
        with pytest.raises(ValueError, match="no positive value"):
            deconvolve(image, place(-psf), num_iterations=3)
    assert np.array_equal(deconvolve(image, place(psf), num_iterations=3).image, expected)


def test_a_plan_keeps_its_psf_when_another_is_refused(image, psf):
    plan = RichardsonLucy(psf, SHAPE)
    with pytest.raises(ValueError, match="NaN"):
        plan.replace_psf(np.nan * psf)
    assert_close(plan(image, 3), reference.richardson_lucy(image, psf, 3))
    assert next(plan.steps(image, hold_out=True)).held_out_error() > 0


def test_one_plan_serves_all_backgrounds_and_weights(image, psf):
    plans = set()
    for background, weight in ((0, 0.002), (5, 0.004), (27, 0.001)):
        options = {"background": background, "regularization": weight}
        result = deconvolve(image, psf, num_iterations=3, **options).image
        assert_close(result, reference.richardson_lucy(image, psf, 3, True, **options))
        plans.add(cache_info().plans)
    assert len(plans) == 1


@pytest.mark.parametrize("options", [{}, {"accelerate": True, "regularization": 0.002}])
def test_nbytes_is_all_that_a_plan_holds(psf, monkeypatch, options):
    held = []
    buffer_type = cl.Buffer

    class HeldBuffer(buffer_type):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            held.append(self.size)

        def __del__(self):
            held.remove(self.size)

    monkeypatch.setattr(cl, "Buffer", HeldBuffer)
    plan = RichardsonLucy(psf, SHAPE, **options)
    assert sum(held) == plan.nbytes
