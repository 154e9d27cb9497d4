PYTHON ?= python3
# Set these on the command line. Names so common are not taken from the environment.
DEVICE = cpu
DATA =
TARGET =
ARGS =

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)
FOR_TESTS := diffrax equinox flax hypothesis mpmath pytest pytest-xdist typer
HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q GPU && echo yes)
# Quoted for the shell, so that a name may hold spaces, quotes or dollars.
quoted = '$(subst ','\'',$(value $(1)))'
option = $(if $(value $(2)),$(1) $(call quoted,$(2)))

.PHONY: help setup compare bench test test-versions lint

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile

setup: .venv/ready $(if $(HAS_GPU),$(if $(filter cuda,$(DEVICE)),.venv/ready-cuda)) ## Build .venv, once, from pinned versions

compare: setup ## Run the study; on your own data with DATA=table.csv TARGET=name
	@$(BIN)/python -m study compare $(call option,,DATA) $(call option,--target,TARGET) --device $(DEVICE) $(ARGS)

bench: setup ## Run the full benchmark, in under ten minutes
	@$(BIN)/python -m study bench --device $(DEVICE) $(ARGS)

# Each worker has a core to itself, so threads of its own would only wait for each other.
test: setup ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup $(ARGS)

test-versions: test-oldest test-newest ## Run the checker's tests in light installs beside other releases

# versions.txt has a line for each: its name, its Python and its releases. PYENV_VERSION lets uv
# find that Python where pyenv has it. Where PyTorch's CPU builds can't be had, any build will do.
test-%: LINE = $(shell grep '^$* ' versions.txt)
test-%: WANTED = --quiet --python .venv/$* $(wordlist 3,99,$(LINE)) $(FOR_TESTS)
test-%: setup
	PYENV_VERSION=$(word 2,$(LINE)) $(BIN)/uv venv --quiet --clear --python $(word 2,$(LINE)) .venv/$*
	$(BIN)/uv pip install --torch-backend cpu $(WANTED) 2>/dev/null || $(BIN)/uv pip install $(WANTED)
	$(BIN)/uv pip install --quiet --python .venv/$* --no-deps --editable .
	OMP_NUM_THREADS=1 .venv/$*/bin/python -m pytest --numprocesses 2 tests/check $(ARGS)

lint: setup ## Check the style and the types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/ready: pyproject.toml constraints.txt
	@echo "Setting up .venv. This happens once, and takes a few minutes."
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv
ifeq ($(shell uname -s)$(HAS_GPU),Linux)
# On Linux, plain torch is a CUDA build of several GB. If pip's own sources have no CPU build,
# uv knows where PyTorch publishes it.
	@$(INSTALL) '$(TORCH)+cpu' 2>/dev/null || { $(INSTALL) uv && \
		$(BIN)/uv pip install --quiet --python $(BIN)/python --torch-backend cpu --constraint constraints.txt torch; }
endif
	@$(INSTALL) --editable '.[dev]'
	@$(BIN)/python -m study.bench.precompile
	@touch $@

.venv/ready-cuda: .venv/ready
# To pip, a CPU build of PyTorch meets the pin. With three = signs, only the plain CUDA build does.
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.version.cuda)' || $(INSTALL) '$(subst ==,===,$(TORCH))'
	$(INSTALL) --editable '.[cuda]'
	@touch $@
