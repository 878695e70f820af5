# This workflow has not run yet: the project has no hosted repository. On macOS and Windows, neither
# has cle-fft itself, so expect to mend both.
name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: .ci/run
  others:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The runners have no GPU, so each gets a driver for its CPU.
          - {os: macos-latest, driver: pocl}
          - {os: windows-latest, driver: intel-opencl-rt}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: cle-fft
          create-args: -c conda-forge python=3.11 pip pyopencl ${{ matrix.driver }}
      - run: pip install ".[test]"
      - run: cle-fft doctor
      - run: pytest -m "not slow"
