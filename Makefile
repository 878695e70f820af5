PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# For the gradient tests. Install its CPU build into the environment first to save gigabytes.
TORCH ?= torch==2.13.0
# NVIDIA's assembler, which tells whether the GPU kernels spill registers.
PTXAS := "nvidia-cuda-nvcc-cu12; sys_platform == 'linux'"
# The last wheel that holds its tests, which run against our drop-ins.
SKIMAGE_TESTS := scikit-image==0.25.2
DATA ?= ../shared/data
GALLERY ?= ../cle-fft-gallery

.PHONY: demo gallery test test-fast docs drivers bench gpu clean

# make demo IMAGE=stack.tif PSF=psf.tif deconvolves your own files.
demo: $(VENV)/installed
	$(BIN)/cle-fft demo --output demo/output --overwrite \
		$(if $(IMAGE),--image "$(IMAGE)") $(if $(PSF),--psf "$(PSF)")

# Raw and restored, side by side, for each real file in DATA.
gallery: $(VENV)/installed-gallery
	$(BIN)/python -m benchmarks.gallery "$(DATA)" "$(GALLERY)"

# The larger stack is for VkFFT on PoCL, which can overflow the default one.
test: $(VENV)/installed-test
	$(BIN)/python scripts/install_pyvkfft.py
	scripts/install_test_tools.sh
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	ulimit -s 65536 || true; $(BIN)/pytest --numprocesses 2 $(PYTEST_FLAGS)

# The CPU engine alone, without the tests that are marked slow.
test-fast: $(VENV)/installed-test
	$(BIN)/pytest --numprocesses 2 -m "not slow" -q

# The manual and the API reference, in build/docs.
docs: $(VENV)/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs

# make drivers DRIVERS=rusticl tests on one of them.
drivers: $(VENV)/installed-test
	scripts/install_test_tools.sh
	ulimit -s 65536 || true; scripts/test_on_drivers.sh $(BIN)/python $(DRIVERS)

bench: $(VENV)/installed-test
	$(PIP) --editable . RedLionfish clij2-fft "opencv-python-headless<4.12" gpytorch
	$(BIN)/python scripts/install_pyvkfft.py
	$(BIN)/python -m benchmarks.speed --chart docs/speed.png
	$(BIN)/python -m benchmarks.limits
	$(BIN)/python -m benchmarks.stores
	$(BIN)/python -m benchmarks.counts
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.quality
	$(BIN)/python -m benchmarks.stopping
	$(BIN)/python -m benchmarks.restoring
	$(BIN)/python -m benchmarks.flaws
	$(BIN)/python -m benchmarks.constants
	$(BIN)/python -m benchmarks.psfs
	$(BIN)/python -m benchmarks.depth
	$(BIN)/python -m benchmarks.geometry
	$(BIN)/python -m benchmarks.release
	$(BIN)/python -m benchmarks.command --data "$(DATA)"
	$(BIN)/python -m benchmarks.lazy_reading
	$(BIN)/python -m benchmarks.signals
	$(BIN)/python -m benchmarks.filters
	$(BIN)/python -m benchmarks.grids
	$(BIN)/python -m benchmarks.large
	$(BIN)/python -m benchmarks.soak

# Install the CuPy for your CUDA into the environment first, to have it as a peer.
gpu: test
	$(BIN)/cle-fft bench
	CLE_FFT_ENGINE=gpu $(BIN)/python -m benchmarks.gpu
	CLE_FFT_ENGINE=vkfft $(BIN)/python -m benchmarks.gpu
	$(BIN)/python -m benchmarks.limits
	$(BIN)/python -m benchmarks.command given

clean:
	rm -rf $(VENV) build demo/output src/*.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.cfg | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/installed-gallery: setup.cfg | $(BIN)/python
	$(PIP) --editable ".[formats]"
	touch $@ $(VENV)/installed

$(VENV)/installed-docs: setup.cfg | $(BIN)/python
	$(PIP) --editable ".[docs]"
	touch $@ $(VENV)/installed

$(VENV)/installed-test: setup.cfg | $(BIN)/python
	$(PIP) --editable ".[test]" $(TORCH) $(PTXAS)
	$(PIP) --no-deps --upgrade --target $(VENV)/skimage-tests $(SKIMAGE_TESTS)
	touch $@ $(VENV)/installed
