#!/bin/sh
# Installs the GPU simulator, compilers for GPUs, a virtual screen, Qt's libraries, a browser and a
# reader of its PDFs, where that needs no password.
packages="oclgrind clang-19 libclc-19 libclc-19-dev chromium poppler-utils
xvfb libgl1 libglx-mesa0 libgl1-mesa-dri libegl1 libdbus-1-3 libxkbcommon-x11-0
libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-xinerama0
libxcb-xfixes0 libxcb-shape0 libxcb-cursor0 libfontconfig1 libglib2.0-0 fonts-dejavu-core"

if ! command -v apt-get >/dev/null; then
    command -v oclgrind >/dev/null || echo "oclgrind is missing, so the race tests will skip." >&2
    [ "$(uname)" != Linux ] || command -v Xvfb >/dev/null ||
        echo "Xvfb is missing, so the napari tests will skip." >&2
    command -v chromium >/dev/null && command -v pdftotext >/dev/null ||
        echo "chromium or pdftotext is missing, so the report's browser tests will skip." >&2
    exit 0
fi
apt-get install --simulate --no-upgrade -qq $packages >/dev/null 2>&1 &&
    ! apt-get install --simulate --no-upgrade -qq $packages | grep -q '^Inst' && exit 0
if [ "$(id -u)" = 0 ]; then as_root=""; else as_root="sudo -n"; fi
$as_root apt-get update -qq && $as_root apt-get install -y -qq $packages >/dev/null && exit 0
echo "The tests of GPU kernels, of napari or of the report will skip or fail until you run:" >&2
echo "  sudo apt install" $packages >&2
