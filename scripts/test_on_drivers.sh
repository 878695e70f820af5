#!/bin/sh
# Runs the engines' tests on other OpenCL drivers: test_on_drivers.sh PYTHON [intel|pocl7|rusticl]...
# Needs micromamba, and Debian 12 for rusticl. The drivers are unpacked under build/ and installed
# nowhere, since cle would select rusticl from then on.
set -eu
python=$1
shift
drivers=$PWD/build/drivers
tests="tests/test_convolution.py tests/test_transforms.py tests/test_richardson_lucy.py
tests/test_frames.py tests/test_gpu_engine.py"

from_conda() {
    [ -d "$prefix" ] || micromamba create --yes --quiet --prefix "$prefix" -c conda-forge "$1"
    export OCL_ICD_VENDORS="$prefix/etc/OpenCL/vendors"
}

from_backports() {
    [ ! -d "$prefix/usr" ] || return 0
    mkdir -p "$prefix/lists/partial" "$prefix/archives/partial"
    printf 'deb http://deb.debian.org/debian %s main\n' bookworm bookworm-backports >"$prefix/list"
    apt="apt-get -qq -o Dir::Etc::SourceList=$prefix/list -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists=$prefix/lists -o Dir::Cache=$prefix -o Debug::NoLocking=1"
    $apt update
    $apt install --yes --download-only --no-install-recommends -t bookworm-backports "$1"
    for package in "$prefix"/archives/*.deb; do dpkg --extract "$package" "$prefix"; done
}

status=0
for driver in ${*:-intel pocl7 rusticl}; do (
    prefix=$drivers/$driver
    case $driver in
    intel)
        from_conda intel-opencl-rt
        export LD_PRELOAD="$prefix/lib/libstdc++.so.6"
        platform="Intel(R) OpenCL" engines="not vkfft"
        ;;
    pocl7)
        from_conda "pocl-cpu>=7"
        platform="PoCL 7" engines="not vkfft"
        ;;
    rusticl)
        from_backports mesa-opencl-icd
        export OCL_ICD_VENDORS="$prefix/etc/OpenCL/vendors"
        export LD_LIBRARY_PATH="$prefix/usr/lib/x86_64-linux-gnu"
        export RUSTICL_ENABLE=llvmpipe RUSTICL_DEVICE_TYPE=gpu
        platform=rusticl engines="not vkfft and not cpu"
        ;;
    *) echo "No driver is called $driver. Choose among intel, pocl7 and rusticl." >&2 && exit 1 ;;
    esac
    echo "== $driver"
    "$python" -m pytest --quiet --platform "$platform" -k "${ENGINES:-$engines}" $tests
) || status=1; done
exit $status
