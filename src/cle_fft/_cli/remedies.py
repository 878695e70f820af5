"""What to do about each missing piece, by `platform.system()`."""

DRIVER = {
    "Linux": """\
Install the OpenCL driver for your hardware. On Debian and Ubuntu:
  NVIDIA   sudo apt install nvidia-opencl-icd   (Ubuntu: sudo ubuntu-drivers install)
  AMD      sudo apt install mesa-opencl-icd     (then: export RUSTICL_ENABLE=radeonsi)
  Intel    sudo apt install intel-opencl-icd
  no GPU   pip install pocl-binary-distribution (on Arm: sudo apt install pocl-opencl-icd)
PoCL shows no device unless it can write to ~/.cache, or to a folder named by POCL_CACHE_DIR.
If the driver is there but /etc/OpenCL/vendors is empty, as in many containers, name it:
  mkdir icd && echo libnvidia-opencl.so.1 > icd/nvidia.icd && export OCL_ICD_VENDORS=$PWD/icd""",
    "Darwin": """\
OpenCL is part of macOS. With conda, let pyopencl find it, or add a driver for the CPU:
  conda install -c conda-forge ocl_icd_wrapper_apple
  conda install -c conda-forge pocl""",
    "Windows": """\
Install the current graphics driver from NVIDIA, AMD or Intel; it includes OpenCL.
Without a GPU, install Intel's CPU runtime:
  conda install -c conda-forge intel-opencl-rt""",
}

LINKER = {
    "Linux": """\
PoCL links each kernel as it runs, with `ld` and the development files of libc and libgcc:
  Debian, Ubuntu   sudo apt install binutils libc6-dev gcc
  Fedora, RHEL     sudo dnf install binutils glibc-devel gcc""",
    "Darwin": """\
PoCL links each kernel as it runs, with the linker from Apple's command line tools:
  xcode-select --install""",
    "Windows": """\
PoCL links each kernel as it runs. Install Visual Studio's "Desktop development with C++",
or use Intel's CPU runtime, which needs no linker:
  conda install -c conda-forge intel-opencl-rt""",
}

PYVKFFT = {
    "Linux": """\
pyvkfft adds the vkfft engine, and double precision on a GPU. It compiles for about a minute:
  sudo apt install g++ ocl-icd-opencl-dev       (Fedora: sudo dnf install gcc-c++ ocl-icd-devel)
  VKFFT_BACKEND=opencl pip install --no-cache-dir --force-reinstall --no-deps pyvkfft
Without root, in a clone of cle-fft: python scripts/install_pyvkfft.py
With conda: conda install -c conda-forge pyvkfft""",
    "Darwin": """\
pyvkfft adds the vkfft engine, and double precision on a GPU. It compiles for about a minute:
  xcode-select --install
  VKFFT_BACKEND=opencl pip install --no-cache-dir --force-reinstall --no-deps pyvkfft
With conda: conda install -c conda-forge pyvkfft""",
    "Windows": """\
pyvkfft adds the vkfft engine, and double precision on a GPU. conda-forge has it ready-made:
  conda install -c conda-forge pyvkfft
With pip it needs Visual Studio's "Desktop development with C++" and an OpenCL SDK:
  set VKFFT_BACKEND=opencl
  pip install --no-cache-dir --force-reinstall --no-deps pyvkfft""",
}
