# Needs only Python 3.14 and make. Each target sets up what it uses in $(VENV).
# ONNX Runtime and orjson have no build for 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check

.PHONY: serve test lowest lint bench clean

# make serve ARGS="--port 9000 --workers 2"
serve: $(VENV)/.serving
	exec $(BIN)/facealign serve $(ARGS)

test: $(VENV)/.developing
	$(BIN)/python -m pytest $(ARGS)

# The lowest versions that pyproject.toml allows, in an environment of their own.
lowest:
	$(PYTHON) deploy/check_lowest.py

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.developing
	$(BIN)/python benchmarks/speed.py $(ARGS)

clean:
	rm -rf .venv .bench build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serving: pyproject.toml | $(BIN)/pip
	$(PIP) install --editable .
	touch $@

# uv unpacks Torch's gigabytes in under half of pip's time.
$(VENV)/.developing: pyproject.toml | $(BIN)/pip
	$(PIP) install uv
	$(BIN)/uv pip install --python $(BIN)/python --editable '.[dev]'
	touch $@ $(VENV)/.serving
