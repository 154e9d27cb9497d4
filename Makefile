PYTHON ?= python3
# Set these on the command line. Names so common are not taken from the environment.
DEVICE = cpu
DATA =
TARGET =
ARGS =

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)
HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q GPU && echo yes)
# Quoted for the shell, so that a name may hold spaces, quotes or dollars.
quoted = '$(subst ','\'',$(value $(1)))'
option = $(if $(value $(2)),$(1) $(call quoted,$(2)))

.PHONY: help setup compare bench test lint

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-8s %s\n", $$1, $$2 }' Makefile

setup: .venv/ready $(if $(HAS_GPU),$(if $(filter cuda,$(DEVICE)),.venv/ready-cuda)) ## Build .venv, once, from pinned versions

compare: setup ## Run the study; on your own data with DATA=table.csv TARGET=name
	@$(BIN)/python -m study compare $(call option,,DATA) $(call option,--target,TARGET) --device $(DEVICE) $(ARGS)

bench: setup ## Run the full benchmark, in under ten minutes
	@$(BIN)/python -m study bench --device $(DEVICE) $(ARGS)

# Each worker has a core to itself, so threads of its own would only wait for each other.
test: setup ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup $(ARGS)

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
