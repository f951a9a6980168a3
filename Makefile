PYTHON ?= python3
BIN := .venv/bin
PIP ?= $(BIN)/pip --disable-pip-version-check

.PHONY: demo test lint install constraints

demo: install
	$(BIN)/spanwatch demo

# One process mostly waits for Kafka, so it takes three to fill two cores.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) install --quiet --constraint constraints.txt --editable '.[dev,msk]'
	touch $@

# Pins what .venv holds now.
constraints:
	$(BIN)/pip freeze --exclude-editable --exclude uv > constraints.txt

include $(wildcard */targets.mk)
