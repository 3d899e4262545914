PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
HEAVY := real or browser or torch or slow

.PHONY: accept test test-all lint

accept: .venv/.product  ## Run the built-in example.
	$(BIN)/pytest

test: .venv/.test  ## Run the product's own quick tests.
	$(BIN)/pytest tests/unit tests/e2e -n auto -m "not ($(HEAVY))"

test-all: test .venv/.peers  ## Then those that need real data, Chromium, torch or minutes.
	$(BIN)/pytest tests/unit tests/e2e -n auto --dist loadgroup -rs -m "$(HEAVY)"

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip
	$(PIP) --editable .
	touch $@

.venv/.test: .venv/.product
	$(PIP) --group test --group lint
	touch $@

.venv/.peers: .venv/.test
	$(PIP) --editable ".[training]" --group peers
	touch $@
