"""Numbers on the command line, as users type them."""

import os
import shlex
from pathlib import Path

import pytest

from cle_fft._cli import parser

pytestmark = pytest.mark.usefixtures("in_empty_folder")
SIZES = (0.3, 0.13, 0.13)


def parsed(flags):
    return parser().parse_args(["deconvolve", "-o", "out.tif", *shlex.split(flags), "in.tif"])


@pytest.mark.parametrize(
    ("flag", "expected", "spellings"),
    [
        ("wavelength", (520,), ["520", "520nm", "520 nm", "'520 nm'", "0.52um", "520NM"]),
        ("wavelength", (460, 520), ["460,520", "460nm, 520nm", "460 520 nm", "[460, 520]"]),
        ("excitation", (488,), ["488nm"]),
        ("voxel-size", SIZES, ["0.3, 0.13, 0.13", "0.3,0.13,0.13", "'(0.3, .13, 0.13)'"]),
        ("voxel-size", SIZES, ["0.3um 0.13µm 0.13μm", "300 130 130 nm", "0.3 um 130nm 0.13"]),
        ("voxel-size", SIZES, ["0.3x0.13x0.13", "0.3 x 0.13 x 0.13 microns", "3e-1 , 0.13 0.13"]),
        ("background", (0, 100), ["0,100", "0 100 counts"]),
        ("depth", 20, ["20um", "20 µm", "0.02mm"]),
        ("pinhole", 0.8, ["0.8AU", "0.8 au"]),
        ("tile-shape", (6, 64, 64), ["6x64x64", "6, 64, 64", "6 64 64 px", "6,64 64"]),
        ("position", (0, 2), ["0,2", "0, 2"]),
        ("iterations", 100, ["100", "100.0"]),
        ("memory", "4 GiB", ["4 GiB"]),
    ],
)
def test_each_spelling_gives_the_same_value(flag, expected, spellings):
    for spelling in spellings:
        options = parsed(f"--{flag} {spelling}")
        assert getattr(options, flag.replace("-", "_")) == expected, spelling
        assert options.inputs == [Path("in.tif")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--voxel-size 0,3 0,13 0,13", "decimal comma"),
        ("--voxel-size 0,3,0,13,0,13", "decimal comma"),
        ("--voxel-size 2,5 1,25 1,25", "decimal comma"),
        ("--voxel-size 0,3um", "decimal comma"),
        ("--wavelength 460,5 520", "decimal comma"),
        ("--background 100,5", "decimal comma"),
        ("--na 1,4", "decimal comma"),
        ("--immersion 1,515", "decimal comma"),
        ("--regularization 0,002", "decimal comma"),
        ("--memory 1,5GiB", "decimal comma"),
        ("--pinhole 50px", "unit px, which does not fit. Use au"),
        ("--iterations 2.5", "not a whole number"),
        ("--wavelength green", "not a number"),
    ],
)
def test_what_is_unclear_is_named(flags, message, capsys):
    with pytest.raises(SystemExit):
        parsed(flags)
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_an_input_after_a_number_stays_an_input():
    os.mkdir("20240131")
    for flags in ("--background 100", "--back 100", "--iterations 5", "--memory 1GB"):
        assert parsed(f"{flags} 20240131").inputs == [Path("20240131"), Path("in.tif")]
