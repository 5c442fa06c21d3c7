# make train ARGS='model=mlp epochs=5'     make test ARGS='-k resume'     make lint
PYTHON ?= python3
JOBS ?= 3
BIN := .venv/bin

.PHONY: train test test-all lint

train: .venv/installed
	$(BIN)/eddl-train $(ARGS)

test: CHOSEN := -m 'not long'
test test-all: .venv/installed-test
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist worksteal $(CHOSEN) $(ARGS)

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The target is pip, not python: a Python without ensurepip leaves half a venv behind.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'EDDL needs Python 3.11 or newer. Name one: make PYTHON=python3.11' >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable '.[$*]'
	@touch .venv/installed $@
