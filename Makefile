PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# These need Chromium or sshd, or train many whole sessions.
SYSTEM := tests/dashboard tests/nodes tests/triage/test_sessions.py \
	$(addprefix tests/scheduler/,test_cluster.py test_cluster_ends.py test_ssh.py)

.PHONY: demo test test-system check format

demo: .venv/installed
	$(BIN)/p2p run "do a backflip" --env HalfCheetah-v5 --model builtin --cores 2

test: .venv/installed-dev
	$(PYTEST) $(addprefix --ignore=,$(SYSTEM))

test-system: .venv/installed-dev
	$(PYTEST) $(SYSTEM)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "p2p needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing p2p into .venv, which takes a few minutes the first time."
	$(INSTALL) '.[tensorboard]'
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing p2p and its development tools into .venv."
	$(INSTALL) '.[tensorboard,dev]'
	@touch .venv/installed $@
