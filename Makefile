PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/prdb-installed
	@$(BIN)/prdb demo
	@echo "The prdb command is $(BIN)/prdb; to put it on PATH: . $(BIN)/activate"

# For example: make test ARGS="tests/queries --pg-config /usr/lib/postgresql/15/bin/pg_config"
test: .venv/dev-installed
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup --compile-kernels $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev-installed
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("prdb needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/prdb-installed: pyproject.toml | $(BIN)/pip
	@echo "Installing the prdb command into .venv ..."
	@$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	@echo "Installing prdb and its development tools into .venv ..."
	@$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/prdb-installed
