PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
INSTALLED := .venv/installed
PEER := .venv-peer

.PHONY: run test quick lint pytest bench peer gpu-test install

# Build everything, or one recipe: make run RECIPE=reason
run: $(INSTALLED)
	$(BIN)/dvc repro $(if $(RECIPE),$(RECIPE)_report)

test: $(INSTALLED)
	$(MAKE) -j2 lint pytest

# Without the tests that run DVC or a stage, and a few long ones. tests/conftest.py lists them.
quick: $(INSTALLED)
	$(MAKE) -j2 lint pytest ONLY='not slow'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The tests start hundreds of processes, which should not each compile the source.
pytest: export PYTHONDONTWRITEBYTECODE =
pytest: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder --durations 12 -m '$(ONLY)'

# Each fast path against a plain baseline, and then against stable-worldmodel, whose benchmarks are
# named peer_*. It first builds the models and data that it times.
bench: OURS = $(filter-out peer_%,$(ONLY))
bench: PEERS = $(filter peer_%,$(ONLY))
bench: $(INSTALLED)
	$(BIN)/dvc repro reason_slots plan_goals plan_train@cjepa-0 cdlam_decode@robot
	$(if $(ONLY),test -z "$(OURS)" ||) $(BIN)/python benchmarks/speed.py $(OURS)
	$(if $(ONLY),test -z "$(PEERS)" ||) ($(MAKE) peer && $(PEER)/bin/python benchmarks/peer.py $(PEERS))

# An environment with both worldloom and stable-worldmodel.
peer: $(PEER)/installed

$(PEER)/installed: pyproject.toml constraints.txt benchmarks/peer.txt
	$(PYTHON) -m venv $(PEER)
	grep -v '^torch==' constraints.txt > $(PEER)/constraints.txt
	$(PEER)/bin/python -m pip install --constraint $(PEER)/constraints.txt --requirement benchmarks/peer.txt --editable .
	touch $@

# Every model on a GPU against the CPU. It installs nothing, and takes .venv's Python if there is one.
gpu-test: DEVICE ?= auto
gpu-test: PRECISION ?= auto
gpu-test:
	@PYTHONPATH="$(CURDIR)/src" $(PYTHON) -u benchmarks/gpu_test.py --device $(DEVICE) --precision $(PRECISION) --only "$(ONLY)"

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "worldloom needs Python 3.11 to 3.13: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
