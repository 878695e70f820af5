"""The public surface. Programs rely on it: add to it, but never change what is here."""

import inspect
import pickle
import re
import subprocess
import sys

import pyclesperanto_prototype as cle
import pytest
import scipy.fft
import scipy.signal
from pyclesperanto_prototype._tier0 import Image

import cle_fft
from cle_fft._cli import main
from cle_fft._methods.richardson_lucy.plan import Iterate

OPERATIONS = {
    "convolve_fft": (
        "(source, convolution_kernel, destination=None, correlate=False, extend_edges=False)"
    ),
    "forward_fft": "(source, destination=None)",
    "inverse_fft": "(source, destination=None)",
    "deconvolve_richardson_lucy": (
        "(source, psf, destination=None, num_iterations=20, regularization=0.0, accelerate=False)"
    ),
    "bandpass_fft": "(source, destination=None, small_size=0, large_size=0)",
    "power_spectrum": "(source, destination=None, *, taper=False)",
    "match_template_fft": "(source, template, destination=None)",
    "align_fft": "(source, reference, destination=None)",
}
OTHERS = {
    "Convolution": "(kernel, shape, *, boundary='constant', correlate=False)",
    "RichardsonLucy": "(psf, shape, *, accelerate=False, regularization=0.0, background=0.0)",
    "deconvolve": (
        "(image, psf, *, num_iterations=None, regularization=0.0, background=0.0, mask=None, "
        "progress=False, max_iterations=250)"
    ),
    "restore": (
        "(image, psf, *, background='auto', gain='auto', mask='auto', smoothness=1.0, "
        "max_iterations=250, progress=False)"
    ),
    "calibrate": "(beads, *, bead_diameter_um=0.1)",
    "conv1d": "(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)",
    "assistant": "module",
    "batch": "module",
    "fft": "module",
    "filters": "module",
    "registration": "module",
    "grid": "module",
    "io": "module",
    "psf": "module",
    "tiled": "module",
    "signal": "module",
    "cache_info": "()",
    "clear_cache": "()",
    "set_cache_limit": "(nbytes)",
}
MEMBERS = {
    cle_fft.Convolution: {
        "__call__": "(self, image, destination=None)",
        "adjoint": "(self, image, destination=None)",
        "replace_kernel": "(self, kernel)",
        "nbytes": "property",
    },
    cle_fft.RichardsonLucy: {
        "__call__": "(self, image, num_iterations=20, destination=None, *, mask=None)",
        "steps": "(self, image, *, mask=None, hold_out=False)",
        "replace_psf": "(self, psf)",
        "nbytes": "property",
    },
    cle_fft.grid.Covariance: {
        "apply": "(self, x)",
        "solve_direct": "(self, b)",
        "logdet": "(self)",
        "solve_iterative": "(self, b, *, mask=None, tolerance=1e-06, max_iterations=1000)",
        "posterior_mean": "(self, y, *, method='direct', **options)",
    },
    Iterate: {"estimate": "(self)", "held_out_error": "(self)"},
}
MANNER = "vectorial=False, z_direction='toward'"
OPTICS = (
    "*, na, wavelength_nm, immersion_index, voxel_size_um, shape=None, sample_index=None, "
    "depth_um=0.0"
)
TILES = "tile_shape=None, memory=None"
RESTORING = f"{TILES}, regularization=0.0, background=0.0, mask=None"
MODULES = {
    "assistant": {
        "restore": "(image, psf, smoothness=1.0, keep_bad_pixels=False)",
        "convolve": "(image, kernel, normalize_kernel=False, correlate=False, extend_edges=False)",
        "richardson_lucy": (
            "(image, psf, num_iterations=0, regularization_per_mille=0.0, background=0.0)"
        ),
        "richardson_lucy_gaussian": (
            "(image, num_iterations=0, sigma_xy=1.0, sigma_z=0.0, regularization_per_mille=0.0, "
            "background=0.0)"
        ),
        "gaussian_band_pass": "(image, small_size=1.0, large_size=0.0, slice_by_slice=False)",
        "match_template": "(image, template)",
        "align": "(image, reference)",
        "power_spectrum": "(image, linear=False, slice_by_slice=False)",
        "band_pass": (
            "(image, shortest_period=3.0, steepness=2.0, longest_period=0.0, slice_by_slice=False)"
        ),
    },
    "batch": {
        "Outcome": ("(*, input, status, output=None, error=None, summary='', notes=())"),
        "convolve": "(inputs, output)",
        "deconvolve": "(inputs, output)",
        "restore": "(inputs, output)",
    },
    "io": {
        "Channel": (
            "(*, name=None, wavelength_nm=None, excitation_nm=None, mode=None, pinhole_um=None, "
            "pinhole_au=None, colour=None)"
        ),
        "Stack": (
            "(data, axes, *, voxel_size_um=(), origin_um=(), time_step_s=None, channels=(), "
            "na=None, immersion_index=None, name=None, magnification=None, "
            "z_direction=None, is_deconvolved=False)"
        ),
        "read": "(path, *, axes=None, position=None, lazy=False, sequence=None)",
        "write": "(path, stack, *, overwrite=False, zarr_version=None)",
    },
    "tiled": {
        "convolve": f"(image, kernel, *, {TILES}, correlate=False, extend_edges=False)",
        "deconvolve": f"(image, psf, *, num_iterations=None, {RESTORING})",
        "restore": (
            f"(image, psf, *, {TILES}, background='auto', gain='auto', mask='auto', "
            "smoothness=1.0, max_iterations=250)"
        ),
        "choose_num_iterations": f"(image, psf, *, {RESTORING})",
    },
    "grid": {
        "ConvergenceError": "exception",
        "Covariance": "(columns, *, noise=0.0)",
        "fit": "(y, *, kernel='rbf', length_scales=None)",
        "log_marginal_likelihood": "(y, *, length_scales, variance, noise, kernel='rbf')",
        "matern": "(size, length_scale, *, nu=1.5, variance=1.0)",
        "rbf": "(size, length_scale, *, variance=1.0)",
    },
    "psf": {
        "widefield": f"({OPTICS}, {MANNER})",
        "confocal": f"({OPTICS}, pinhole_au=1.0, excitation_nm=None, {MANNER})",
        "spinning_disk": (
            f"({OPTICS}, pinhole_au=1.0, excitation_nm=None, disk_spacing=5.0, {MANNER})"
        ),
        "depth_varying": "(model, *, image_shape, sample_index, num_psfs=None, **optics)",
        "DepthVaryingPsf": "(psfs, planes)",
        "two_photon": f"({OPTICS.replace('_nm', '_nm=None')}, excitation_nm=None, {MANNER})",
        "light_sheet": f"({OPTICS}, sheet_thickness_um, {MANNER})",
        "gaussian": "(*, sigma_um, voxel_size_um, shape=None)",
        "from_beads": "(image, *, shape=None, saturation=None)",
        "prepare": (
            "(psf, *, voxel_size_um=None, image_voxel_size_um=None, shape=None, background=None)"
        ),
        "fwhm": "(psf, *, voxel_size_um=None)",
    },
}


def outline(member):
    if isinstance(member, property):
        return "property"
    if inspect.isclass(member) and issubclass(member, Exception):
        return "exception"
    if inspect.ismodule(member):
        return "module"
    parameters = inspect.signature(member).parameters.values()
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters]))


def assert_offers(owner, pinned):
    """A call may gain keywords and defaults, and nothing else."""
    for name, expected in pinned.items():
        member = (
            inspect.getattr_static(owner, name) if inspect.isclass(owner) else getattr(owner, name)
        )
        if not expected.startswith("("):
            assert outline(member) == expected
            continue
        then = inspect.signature(eval(f"lambda {expected[1:-1]}: 0")).parameters
        now = inspect.signature(member).parameters
        for place, old in enumerate(then.values()):
            new = now[old.name]
            assert new.kind == old.kind, name
            assert old.default is old.empty or new.default == old.default, name
            assert old.kind == old.KEYWORD_ONLY or list(now).index(old.name) == place, name
        added = [now[key] for key in now.keys() - then.keys()]
        assert all(new.default is not new.empty for new in added), name


def test_top_level():
    assert {*OPERATIONS, *OTHERS} <= set(cle_fft.__all__) <= set(dir(cle_fft))
    assert_offers(cle_fft, OPERATIONS | OTHERS)


@pytest.mark.parametrize("name", MODULES)
def test_modules(name):
    module = getattr(cle_fft, name)
    assert set(MODULES[name]) <= set(module.__all__)
    assert_offers(module, MODULES[name])


def test_scipys_names_have_scipys_signatures():
    transforms = [kind + "fft" + axes for kind in ("", "i", "r", "ir") for axes in ("", "2", "n")]
    helpers = ["fftshift", "ifftshift", "fftfreq", "rfftfreq", "next_fast_len", "prev_fast_len"]
    for ours, theirs, names in [
        (cle_fft.fft, scipy.fft, transforms + helpers),
        (cle_fft.signal, scipy.signal, ["convolve", "correlate", "fftconvolve", "oaconvolve"]),
    ]:
        assert sorted(ours.__all__) == sorted(names)
        for name in names:
            assert outline(getattr(ours, name)) == outline(getattr(theirs, name))


@pytest.mark.parametrize("kind", MEMBERS)
def test_members(kind):
    public = {name: one for name, one in vars(kind).items() if name[0] != "_" or name == "__call__"}
    assert {name: outline(member) for name, member in public.items()} == MEMBERS[kind]


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_are_cle_plugins(name):
    operation = getattr(cle_fft, name)
    assert getattr(cle, name) is cle.operation(name) is operation
    assert name in cle.operations(operation.categories)
    assert operation.fullargspec.annotations["source"] is Image
    assert pickle.loads(pickle.dumps(operation)) is operation


def test_importing_attaches_without_starting_opencl():
    script = """
import sys, pyopencl
def refuse(): raise SystemExit("OpenCL was started")
pyopencl.get_platforms = refuse
import pyclesperanto_prototype as cle
assert "forward_fft" not in cle.operations()
import cle_fft
assert "forward_fft" in cle.operations() and "pyvkfft" not in sys.modules
cle_fft.fft, cle_fft.grid, cle_fft.psf, cle_fft.signal
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


BATCH = (
    "--output --format --dtype --axes --position --overwrite --resume --dry-run --device --memory "
    "--sequence --zarr-version "
    "--tile-shape --workers --scheduler --channel --voxel-size"
)
MICROSCOPE = (
    "--na --wavelength --immersion --sample-index --depth --pinhole --excitation --mode "
    "--magnification --disk-spacing --sheet-thickness --vectorial --no-vectorial --z-direction"
)
GEOMETRY = "--skew --psf-skew --correct-drift"
FLAGS = {
    "restore": (
        f"{BATCH} {MICROSCOPE} --psf --background --gain --mask --no-auto-mask --smoothness "
        f"--num-psfs {GEOMETRY} --calibration --fit-psf --no-fit-psf "
        "--max-iterations --report"
    ),
    "deconvolve": (
        f"{BATCH} {MICROSCOPE} --psf --num-psfs --max-iterations --iterations --background "
        f"--regularization --report --mask {GEOMETRY} --calibration"
    ),
    "convolve": f"{BATCH} --kernel --correlate --extend-edges --report",
    "psf": f"{MICROSCOPE} --voxel-size --output --beads --shape --overwrite --calibration",
    "calibrate": (
        f"{MICROSCOPE} --voxel-size --output --bead-size --report --overwrite --calibration"
    ),
    "demo": "--image --psf --output --overwrite",
    "doctor": "--device",
    "bench": "--device",
}


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    found = set(re.findall(r"--[a-z][a-z-]+", capsys.readouterr().out))
    assert found == {"--help", *FLAGS[command].split()}
