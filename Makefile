# Each target installs what it lacks. ARGS goes to the program that it runs; PYTHON names the Python for a new .venv.
BIN := .venv/bin
WORKERS ?= 5

.PHONY: help install demo test lint bench test-tools

help:
	@echo 'make install   Hushfix in .venv, and a sandbox'
	@echo 'make demo      watch it work, with no account or key (ARGS="--live" for your own model)'
	@echo 'make test      the tests (ARGS goes to pytest)'
	@echo 'make lint      ruff, mypy and import-linter'
	@echo 'make bench     the benchmark'

install:
	@bash scripts/install.sh package sandbox
	@echo 'Hushfix is installed as $(BIN)/hushfix. Next: make demo'

demo:
	@bash scripts/install.sh package sandbox
	@$(BIN)/hushfix demo $(ARGS)

test: test-tools
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=worksteal $(ARGS)

bench: test-tools
	$(BIN)/python -m bench $(ARGS)

lint:
	@bash scripts/install.sh dev_tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-tools:
	@bash scripts/install.sh dev_tools sandbox test_servers
	@$(BIN)/python -m scripts.prefetch
