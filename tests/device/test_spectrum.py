"""Arithmetic and slicing of the arrays that forward_fft returns."""

import operator

import numpy as np
import pyclesperanto_prototype as cle
import pytest

from cle_fft._device.complex_array import ComplexArray
from reference import assert_close

SHAPE = (4, 6, 9)
BINARY = [operator.add, operator.sub, operator.mul, operator.truediv]


@pytest.fixture
def spectrum(random):
    return cle.forward_fft(random.normal(size=SHAPE))


@pytest.fixture(params=["int", "complex", "numpy scalar", "numpy", "column", "cle", "spectrum"])
def operand(request, random):
    values = 1 + random.random(SHAPE)
    return {
        "int": 3,
        "complex": 2 - 1j,
        "numpy scalar": np.float64(0.5),
        "numpy": values * np.exp(1j * values),
        "column": values[0, :, :1],
        "cle": cle.push(values),
        "spectrum": cle.forward_fft(values),
    }[request.param]


@pytest.mark.parametrize("operation", BINARY)
def test_arithmetic_on_either_side(spectrum, operand, operation):
    for pair in ((spectrum, operand), (operand, spectrum)):
        result = operation(*pair)
        assert isinstance(result, ComplexArray)
        assert_close(result, operation(*(np.asarray(value, complex) for value in pair)))


@pytest.mark.parametrize(
    "operation", [operator.iadd, operator.isub, operator.imul, operator.itruediv]
)
def test_arithmetic_in_place(spectrum, operand, operation):
    expected = operation(np.asarray(spectrum, complex), np.asarray(operand))
    assert operation(spectrum, operand) is spectrum
    assert_close(spectrum, expected)


@pytest.mark.parametrize(
    "function",
    [
        abs,
        np.abs,
        np.conj,
        operator.neg,
        lambda s: s.conj(),
        lambda s: s.real,
        lambda s: s.imag,
        lambda s: s.T,
        lambda s: s.copy(),
        lambda s: s.astype(np.complex64),
        lambda s: s.reshape(24, 9) * 2,
    ],
)
def test_functions_stay_on_the_device(spectrum, function):
    result, expected = function(spectrum), function(spectrum.get())
    assert result.dtype == expected.dtype
    assert_close(result.get(), expected)


def test_parts_are_cle_images(spectrum):
    assert_close(cle.maximum_z_projection(abs(spectrum)), np.abs(spectrum.get()).max(axis=0))


INDICES = [
    np.s_[1],
    np.s_[-1, 2:5],
    np.s_[..., ::2],
    np.s_[::-1, :, 7:1:-3],
    np.s_[:, None, 3],
    np.s_[1, 2, 3],
    np.s_[2:2],
]


@pytest.mark.parametrize("index", INDICES)
def test_slicing(spectrum, index):
    assert np.array_equal(np.asarray(spectrum[index]), spectrum.get()[index])


@pytest.mark.parametrize("index", INDICES)
def test_assigning_to_slices(spectrum, index):
    expected = spectrum.get()
    expected[index] = spectrum[index] = 2 - 3j
    assert np.array_equal(spectrum.get(), expected)


def test_iterating(spectrum):
    assert np.array_equal([plane.get() for plane in spectrum], spectrum.get())


def test_misuse_is_refused(spectrum):
    with pytest.raises(IndexError, match="integers and slices"):
        spectrum[[0, 1]]
    with pytest.raises(IndexError, match="out of bounds"):
        spectrum[4]
    with pytest.raises(ValueError, match="broadcast"):
        spectrum * np.ones(5)
    with pytest.raises(TypeError, match=r"\.real"):
        spectrum.astype(np.float32)
