"""Any metadata and any option either works or gets one clear line."""

import contextlib
import io as streams
import os
import re
import warnings

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import files
from cle_fft import io
from cle_fft._cli import main
from command_line import PSF, errors

pytestmark = pytest.mark.usefixtures("in_empty_folder")

NAMES = st.text(st.characters(exclude_categories=("Cc", "Cs", "Cn")), min_size=1, max_size=12)
SIZES = st.none() | st.floats(1e-3, 15)
ODD_VALUES = st.sampled_from(
    ["", "0", "-1", "1e400", "nan", "1,5", "0.1", "3", "1e-320", "µm", "9" * 30, "1e9", "x", "2,2"]
)


@st.composite
def stacks(draw):
    axes = "".join(axis for axis in "TCZ" if draw(st.booleans())) + "YX"
    shape = [draw(st.integers(1 if axis in "YX" else 2, 5)) for axis in axes]
    values = (
        np.arange(np.prod(shape))
        .reshape(shape)
        .astype(draw(st.sampled_from(["u1", ">u2", "i2", "f4"])))
    )
    count = shape[axes.index("C")] if "C" in axes else 1
    return io.Stack(
        values,
        axes,
        voxel_size_um=tuple(draw(SIZES) for axis in axes if axis in "ZYX"),
        time_step_s=draw(SIZES) if "T" in axes else None,
        channels=tuple(io.Channel(name=draw(st.none() | NAMES)) for _ in range(count)),
        record={"note": draw(st.text())},
    )


@given(stacks(), st.sampled_from(["a.ome.tif", "a.tif", "a.ome.zarr"]))
def test_what_is_written_is_read(stack, name):
    io.write(name, stack, overwrite=True)
    again = io.read(name)
    assert np.array_equal(again.data, stack.data)
    assert (again.axes, again.channels, again.record) == (stack.axes, stack.channels, stack.record)
    assert again.voxel_size_um == pytest.approx(stack.voxel_size_um)
    assert again.time_step_s == pytest.approx(stack.time_step_s)


def test_a_spoilt_field_is_refused_or_unknown_and_never_changes_values():
    were_read = []

    @given(st.booleans(), st.data())
    def check(is_ome, data):
        were_read.append(read_with_a_spoilt_field(is_ome, data))

    check()
    assert np.mean(were_read) > 0.3


def read_with_a_spoilt_field(is_ome, data):
    values = np.arange(2 * 2 * 3 * 20, dtype=np.uint16).reshape(2, 2, 3, 4, 5)
    if is_ome:
        files.ome_tiff("a.tif", values, ['Name="a" EmissionWavelength="500"'] * 2)
    else:
        metadata = {"axes": "TZCYX", "spacing": 0.3, "unit": "um", "finterval": 2}
        tifffile.imwrite(
            "a.tif", values.swapaxes(1, 2), imagej=True, resolution=(5, 5), metadata=metadata
        )
    text = tifffile.tiffcomment("a.tif")
    field = data.draw(
        st.sampled_from(list(re.finditer(r'(?<==")[^"]*' if is_ome else "(?<==).*", text)))
    )
    tifffile.tiffcomment(
        "a.tif", (text[: field.start()] + data.draw(ODD_VALUES) + text[field.end() :]).encode()
    )
    refusal = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            stack = io.read("a.tif")
        except ValueError as error:
            refusal = str(error)
    if refusal:
        assert refusal.startswith("a.tif ")
    else:
        assert np.array_equal(stack.data, values)
        known = [
            one for one in (*stack.voxel_size_um, stack.na, stack.time_step_s) if one is not None
        ]
        assert all(0 < one < np.inf for one in known)
    return not refusal


FLAGS = (
    "--iterations --background --regularization --memory --tile-shape --axes --voxel-size --dtype"
)
OPTICS = {"--na": "1.2", "--wavelength": "520", "--immersion": "water", "--voxel-size": "0.1,0.1"}
MORE_OPTICS = ["--pinhole", "--sample-index", "--depth", "--excitation"]


def test_any_option_works_or_gets_one_line():
    flags, statuses = st.sampled_from([*FLAGS.split(), *OPTICS, *MORE_OPTICS]), []

    @given(st.dictionaries(flags, ODD_VALUES, min_size=1, max_size=2))
    def check(changes):
        statuses.append(run_with(changes))

    check()
    assert set(statuses) == {0, 1, 2}
    assert run_with({}) == run_with({"--background": "0.1", "--iterations": "3"}) == 0


def run_with(changes):
    np.save("image.npy", 100 * PSF)
    options = OPTICS | changes
    if options.get("--iterations", "").startswith("999"):
        options["--dry-run"] = None
    flags = [flag if value is None else f"{flag}={value}" for flag, value in options.items()]
    with contextlib.redirect_stderr(streams.StringIO()) as said:
        try:
            status = main(["deconvolve", "image.npy", "-o", "out.tif", *flags])
        except SystemExit as refusal:
            status = refusal.code
    if status == 0 and "--dry-run" not in options:
        assert np.isfinite(io.read("out.tif").data).all()
        os.remove("out.tif")
    assert os.listdir() == ["image.npy"]
    assert len(errors(said.getvalue())) == (status == 1)
    assert not re.search(r"\w+Error|encountered in", said.getvalue())
    return status
