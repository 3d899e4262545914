PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
WHEEL := .venv-wheel
E2E := VISADO_REQUIRE_WHEEL=1 $(WHEEL)/bin/pytest tests/e2e
LOWEST := .venv-lowest
HEAVY := real or browser or torch or slow

.PHONY: accept test test-all lint lowest wheel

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

# One part of the tests for each library whose old releases differ.
lowest: $(LOWEST)/.installed  ## Run the example and some quick tests on the oldest libraries that are supported.
	$(LOWEST)/bin/pytest -q --visado-reports $(LOWEST)/reports --visado-cache $(LOWEST)/cache thresholds.toml
	$(LOWEST)/bin/visado verify $(LOWEST)/reports/evidence.zip
	$(LOWEST)/bin/pytest -q -m "not ($(HEAVY))" -k "not tflite" tests/unit/datasets tests/unit/images \
		tests/unit/models/test_metadata.py tests/unit/checks/test_check_boxes.py tests/e2e/test_custom_gates.py

$(LOWEST)/.installed: pyproject.toml constraints-lowest.txt
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --no-compile --constraint constraints-lowest.txt \
		--editable ".[dicom]" openpyxl psutil pycocotools
	touch $@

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
