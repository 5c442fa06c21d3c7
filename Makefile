# make train ARGS='model=mlp epochs=5'     make test ARGS='-k resume'     make lint
PYTHON ?= python3
JOBS ?= 3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check
PYTEST = -m pytest --numprocesses $(JOBS) --dist worksteal

# PyPI has no 32-bit wheels of these, so they come from Debian. docs/install.md explains.
DEBIAN := mpich libopenblas0-pthread python3-venv python3-h5py python3-matplotlib python3-mpi4py python3-numpy python3-pandas python3-psutil python3-rich python3-scipy python3-threadpoolctl python3-yaml
DEBIAN_test := python3-hypothesis python3-onnx python3-selenium python3-trustme

# Ask Python, not uname: 32-bit Raspberry Pi OS boots a 64-bit kernel.
ifeq ($(shell $(PYTHON) -c 'import sys; print(sys.maxsize.bit_length() + 1)'),32)
VENV_OPTIONS := --system-site-packages
INSTALL := linux32 $(INSTALL)
from_debian = @.ci/apt-install $(1)
endif

.PHONY: train test test-long test-all test-i386 test-lowest lint

train: .venv/installed
	$(BIN)/eddl-train $(ARGS)

test: CHOSEN := -m 'not long'
test-long: CHOSEN := -m long
test test-long test-all: .venv/installed-test
	$(BIN)/python $(PYTEST) $(CHOSEN) $(ARGS)

test-i386: .venv/installed-test
	folder=$$($(BIN)/python tests/platforms/systems.py i386) && \
		"$$folder/python" $(PYTEST) -m 'not long and not logic' $(ARGS)

test-lowest: OWN_CODE := churn devices federated hosts own_data plugins protocols
test-lowest: .venv/lowest/installed
	.venv/lowest/bin/python $(PYTEST) -m 'not long and not logic' $(OWN_CODE:%=--ignore tests/%) $(ARGS)

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The target is pip, not python: a Python without ensurepip leaves half a venv behind.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'EDDL needs Python 3.11 or newer. Name one: make PYTHON=python3.11' >&2; exit 1; }
	$(call from_debian,$(DEBIAN))
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(call from_debian,$(DEBIAN_$*))
	$(INSTALL) --editable '.[$*]'
	@touch .venv/installed $@

# PyTorch and Flower are large, so this environment borrows them from .venv.
.venv/lowest/installed: .venv/installed-test
	$(BIN)/python -m venv --clear $(@D)
	$(BIN)/python tests/platforms/lower_bounds.py > $(@D)/bounds.txt
	$(@D)/bin/pip install --disable-pip-version-check --no-compile --constraint $(@D)/bounds.txt --editable '.[test]'
	realpath .venv/lib/python*/site-packages > $$(echo $(@D)/lib/python*/site-packages)/borrowed.pth
	@touch $@
