# Each target installs what it needs into .venv. Only make and Python 3.12 or later are required.
PYTHON ?= $(shell for p in python3 python3.12 python3.13 python3.14; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$p && break; done)
BIN = .venv/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

.PHONY: demo install test test-slow test-mutations lint docs benchmarks

demo: install
	$(BIN)/zoo demo

install: .venv/installed

test: .venv/testable
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile --maxprocesses 4

test-slow: .venv/testable
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 -m 'slow and not mutations'

test-mutations: .venv/testable
	$(BIN)/pytest -m mutations

lint: .venv/testable
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# From nothing each time, since Sphinx cannot tell when an example would give something else.
docs: .venv/installed
	$(INSTALL) --editable '.[sklearn]' --group docs
	rm -rf site
	OPENBLAS_NUM_THREADS=1 $(BIN)/sphinx-build --fail-on-warning --quiet docs site
	@echo "Open site/index.html"

benchmarks: .venv/testable
	$(INSTALL) --group peers
	$(BIN)/python -m benchmarks

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "bayes-zoo needs Python 3.12 or later: make PYTHON=/path/to/python3.12" >&2; exit 2; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/testable: .venv/installed
	$(INSTALL) --editable '.[blackjax,dask,numpyro,pathfinder,sklearn]' --group test
	@touch $@
