#!/bin/sh
# test_successor.sh alone|both [PYTEST FLAGS]
# alone: a plain install on Python 3.13, first with no cle and then with pyclesperanto, the
# prototype's successor. both: the two cles together, in the environment that `make test` has made.
set -eu
cd "$(dirname "$0")/.."
which=$1
shift
with_prototype=${VENV:-.venv}/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install="-m pip install --quiet --disable-pip-version-check --no-compile --only-binary :all:"
successor="pyclesperanto>=0.25.1"

test_with_successor() {
    # Its OpenCL loader does not find the PoCL that pip installs.
    vendors=$(mktemp -d "$work/vendors.XXXXXX")
    ls "$($1 -c 'import pyopencl; print(*pyopencl.__path__)')"/.libs/libpocl* >"$vendors/pocl.icd"
    interpreter=$1
    shift
    OCL_ICD_VENDORS=$vendors $interpreter -m pytest --quiet "$@" \
        tests/with_successor/test_successor.py
}

if [ "$which" = both ]; then
    $with_prototype $install --no-deps --target "$work/successor" "$successor" pyclesperanto-opencl
    export PYTHONPATH="$work/successor${PYTHONPATH:+:$PYTHONPATH}"
    test_with_successor "$with_prototype" "$@"
    exit
fi

if python3.13 -c "" 2>/dev/null; then
    python3.13 -m venv "$work/venv"
elif command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$work/python" --override-channels \
        --channel conda-forge python=3.13
    "$work/python/bin/python" -m venv "$work/venv"
else
    echo "These tests need python3.13 on the PATH, or micromamba to fetch it." >&2
    exit 1
fi
python=$work/venv/bin/python

# From a copy, so that nothing left in build/ gets into the wheel.
mkdir "$work/source"
tar -c --exclude "*.egg-info" LICENSE README.md pyproject.toml setup.cfg src | tar -x -C "$work/source"
$python $install "$work/source"
"$work/venv/bin/cle-fft" demo --output "$work/demo"

$python $install pytest hypothesis
$python -m pytest --quiet "$@" -k "not vkfft and not gpu" \
    tests/cle/test_without_cle.py tests/test_signal.py tests/psf/test_psf_models.py \
    tests/pipeline/test_stored_formats.py \
    "tests/batch/test_batch.py::test_it_tiles_by_itself_when_memory_is_short[out.ome.zarr]"

$python $install "$successor"
test_with_successor "$python" "$@"
