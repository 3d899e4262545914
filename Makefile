PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
WHEEL := .venv-wheel
E2E := VISADO_REQUIRE_WHEEL=1 $(WHEEL)/bin/pytest tests/e2e
HEAVY := real or browser or torch or slow

.PHONY: accept test test-all lint wheel

accept: .venv/.product  ## Run the built-in example.
	$(BIN)/pytest

test: wheel  ## Run the product's own quick tests, the end-to-end ones against the wheel.
	$(BIN)/pytest tests/unit -n auto -m "not ($(HEAVY))"
	$(E2E) -n auto -m "not ($(HEAVY))"

test-all: test .venv/.peers  ## Then those that need real data, Chromium, torch or minutes.
	$(BIN)/pytest tests/unit -n auto --dist loadgroup -rs -m "$(HEAVY)"
	$(E2E) -n auto --dist loadgroup -rs -m "$(HEAVY)"

# The wheel is built from the sdist, so no leftover of an earlier build gets in. Its environment borrows the
# libraries of .venv through a .pth file, which does not bring the editable install along.
wheel: .venv/.test  ## Install a fresh wheel into .venv-wheel.
	$(BIN)/python -m venv --clear --without-pip $(WHEEL)
	$(BIN)/python -m build --quiet --no-isolation --outdir $(WHEEL)/dist
	$(BIN)/python -m pip --python $(WHEEL) install --quiet --no-deps --no-index $(WHEEL)/dist/*.whl
	$(BIN)/python -I -c 'import sys; print(*sys.path, sep="\n")' | grep 'site-packages$$' \
		> "$$(echo $(WHEEL)/lib/*/site-packages)/libraries.pth"
	sed 's|/$(BIN)/|/$(WHEEL)/bin/|' $(BIN)/pytest > $(WHEEL)/bin/pytest
	chmod +x $(WHEEL)/bin/pytest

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
