PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-docs test-pretrained lint

run: .venv/installed
	$(BIN)/python train.py $(ARGS)

test: .venv/installed
	$(BIN)/python -m pytest -n 2 -m "not docs and not pretrained" $(ARGS)

test-docs: .venv/installed
	$(BIN)/python -m pytest -n 2 -m docs $(ARGS)

test-pretrained: .venv/installed
	$(BIN)/python -m pytest -m pretrained $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	@# On every core, unlike pip. Some libraries hold files for other versions of Python.
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests/' src .venv/lib || true
	touch $@
