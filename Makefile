PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# These need Chromium or sshd, compile Warp's kernels, or train many whole sessions.
SYSTEM := tests/dashboard tests/nodes tests/warp tests/triage/test_sessions.py tests/mjcf/test_sessions.py \
	tests/sweeps/test_system.py tests/cli/test_interruptions.py tests/cli/test_machine_failures.py \
	tests/benchmarks/test_judging.py tests/benchmarks/test_speed.py tests/console/test_dataset.py \
	$(addprefix tests/loop/,test_authoring.py test_judging.py test_kills.py test_sketch_review.py) \
	$(addprefix tests/scheduler/,test_cluster.py test_cluster_ends.py test_ssh.py)

# Isaac Lab's own environment. p2p finds it here by itself; anywhere else, set P2P_ISAAC_PYTHON.
ISAAC ?= $(CURDIR)/.venv/isaac
LEROBOT ?= $(CURDIR)/.venv/lerobot
LEROBOT_VERSION := 0.7.1
CONDA ?= micromamba
ISAAC_LISTS := envs/isaac/requirements.txt envs/isaac/cpu-only.txt
ISAAC_TESTING := P2P_ISAAC_PYTHON=$(ISAAC)/bin/python P2P_ISAAC_CACHE=$(ISAAC)/testing/cache \
	ISAACSIM_ASSET_ROOT=$(ISAAC)/testing/assets NEWTON_ASSET_DIR=$(ISAAC)/testing/assets \
	P2P_ISAAC_TASKS=p2p_test_tasks PYTHONPATH=$(CURDIR)/tests/isaac/tasks OMP_NUM_THREADS=1
# A network with nothing in it but loopback.
OFFLINE := unshare --net $(if $(filter 0,$(shell id -u)),,--map-current-user --keep-caps) \
	sh -c 'ip link set lo up && exec env "$$@"' --

.PHONY: demo test test-system isaac test-isaac-inside test-isaac lerobot test-lerobot check format

demo: .venv/installed
	$(BIN)/p2p run "do a backflip" --env HalfCheetah-v5 --model builtin --cores 2

test: .venv/installed-dev
	$(PYTEST) $(addprefix --ignore=,$(SYSTEM) tests/isaac tests/lerobot)

test-system: .venv/installed-dev
	$(PYTEST) $(SYSTEM)

isaac: $(ISAAC)/installed

# These run in Isaac Lab's interpreter, on one core.
test-isaac-inside: $(ISAAC)/installed
	$(ISAAC)/bin/python -m p2p.envs.isaac.stand_ins $(ISAAC)/testing/assets
	$(OFFLINE) $(ISAAC_TESTING) $(ISAAC)/bin/python -m pytest --noconftest --disable-warnings \
		tests/envs/test_conformance.py tests/isaac/inside

# The rest drive it from outside, as a person does.
test-isaac: .venv/installed-dev test-isaac-inside
	$(OFFLINE) $(ISAAC_TESTING) $(PYTEST) tests/isaac

lerobot: $(LEROBOT)/installed-$(LEROBOT_VERSION)

test-lerobot: .venv/installed-dev $(LEROBOT)/installed-$(LEROBOT_VERSION)
	LEROBOT_PYTHON=$(abspath $(LEROBOT))/bin/python $(BIN)/pytest tests/lerobot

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
	$(INSTALL) '.[tensorboard,gpu,dev]'
	@touch .venv/installed $@

$(ISAAC)/installed: $(ISAAC_LISTS) | $(BIN)/pip
	@command -v $(CONDA) >/dev/null || { echo "make isaac needs micromamba. Or name another: make isaac CONDA=conda"; exit 2; }
	@echo "Installing Isaac Lab for the CPU into $(ISAAC): 2.7 GB, and a few minutes."
	test -x $(ISAAC)/bin/python || \
		$(CONDA) create --yes --quiet --prefix $(ISAAC) --channel conda-forge python=3.12 pip 'pytorch=2.13.0=cpu_generic*'
	$(ISAAC)/bin/python -m pip install --quiet $(addprefix --requirement=,$(ISAAC_LISTS))
	$(ISAAC)/bin/python -m pip install --quiet --no-deps isaaclab==3.0.0 example-robot-data==6.0.0
	@touch $@

# conda-forge has the CPU builds of torch and torchvision. PyPI's bring several GB of CUDA.
$(LEROBOT)/installed-$(LEROBOT_VERSION): | $(BIN)/pip
	test -x $(LEROBOT)/bin/python || $(CONDA) create --yes --quiet --prefix $(abspath $(LEROBOT)) --channel conda-forge \
		python=3.12 pip 'pytorch=2.10=cpu*' 'torchvision=0.25=cpu*' 'numpy<2.3'
	$(LEROBOT)/bin/python -m pip install --quiet 'lerobot[dataset]==$(LEROBOT_VERSION)' 'torchcodec==0.10.*'
	@touch $@
