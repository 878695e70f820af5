#!/bin/sh
# Runs the engines' tests on other OpenCL drivers: test_on_drivers.sh PYTHON [intel|pocl7|rusticl]...
# Needs micromamba, and Debian on x86-64 for rusticl. The drivers are unpacked under build/ and installed
# nowhere, since cle would select rusticl from then on.
set -eu
python=$1
shift
drivers=$PWD/build/drivers
tests=${TESTS:-"tests/cle/test_convolution.py tests/cle/test_transforms.py tests/methods/test_richardson_lucy.py
tests/engines/test_frames.py tests/engines/test_gpu_engine.py
tests/methods/test_adaptive.py::test_the_iteration_follows_float64
tests/methods/test_adaptive.py::test_the_misfit_follows_float64"}

from_conda() {
    [ -d "$prefix" ] || micromamba create --yes --quiet --prefix "$prefix" -c conda-forge "$1"
    export OCL_ICD_VENDORS="$prefix/etc/OpenCL/vendors"
}

# Debian 12's Mesa is built without rusticl, so this takes Debian 13's with all that it needs.
from_trixie() {
    [ ! -d "$prefix/usr" ] || return 0
    mkdir -p "$prefix/lists/partial" "$prefix/archives/partial"
    echo "deb http://deb.debian.org/debian trixie main" >"$prefix/list"
    touch "$prefix/status"
    apt="apt-get -qq -o Dir::Etc::SourceList=$prefix/list -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists=$prefix/lists -o Dir::State::status=$prefix/status
        -o Dir::Cache=$prefix -o Debug::NoLocking=1"
    $apt update
    $apt install --yes --download-only --no-install-recommends "$1"
    for package in "$prefix"/archives/*.deb; do dpkg --extract "$package" "$prefix"; done
}

status=0
for driver in ${*:-intel pocl7 rusticl}; do (
    prefix=$drivers/$driver
    case $driver in
    intel)
        from_conda intel-opencl-rt
        export LD_PRELOAD="$prefix/lib/libstdc++.so.6"
        platform="Intel(R) OpenCL" selected="not vkfft"
        ;;
    pocl7)
        from_conda "pocl-cpu>=7"
        platform="PoCL 7" selected="not vkfft"
        ;;
    rusticl)
        from_trixie mesa-opencl-icd
        libraries=$prefix/usr/lib/x86_64-linux-gnu
        # rusticl looks for its built-in functions in one fixed folder, which only this run sees.
        in_private_mounts() {
            unshare -rm sh -c 'mount --bind "$0" /usr/lib/clc && exec "$@"' "$prefix/usr/lib/clc" "$@"
        }
        loader="in_private_mounts $libraries/ld-linux-x86-64.so.2 --library-path $libraries"
        export OCL_ICD_VENDORS="$prefix/etc/OpenCL/vendors"
        export RUSTICL_ENABLE=llvmpipe RUSTICL_DEVICE_TYPE=gpu
        # These three take thousands of iterations, which llvmpipe needs many minutes for.
        slow="dark_regions or acceleration_saves or noisy_plateaus"
        platform=rusticl selected="not (vkfft or cpu or $slow)"
        ;;
    *) echo "No driver is called $driver. Choose among intel, pocl7 and rusticl." >&2 && exit 1 ;;
    esac
    echo "== $driver"
    ${loader:-} "$python" -m pytest --quiet --platform "$platform" -k "$selected" $tests
) || status=1; done
exit $status
