PYTHON ?= python3
# Used only if pip's own configuration offers no CPU build of torch.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
PYTEST_ARGS ?=

TORCH_VERSION := 2.13.0
VENV := .venv
PINS := constraints.txt
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
# On Linux the usual build of torch brings gigabytes of CUDA; on macOS it brings none.
TORCH := torch==$(TORCH_VERSION)$(if $(filter Linux,$(shell uname -s)),+cpu)

.PHONY: install bytecode demo test lint verify fault-drill fuzz constraints

install: $(VENV)/.installed
	@:

demo: install
	$(BIN)/rag-monitor demo

# Tests start the command hundreds of times. Where PYTHONDONTWRITEBYTECODE is set, each would compile it again.
bytecode: install
	$(BIN)/python -m compileall -q monitor

test: bytecode
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -ra $(PYTEST_ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: bytecode
	bash .ci/install-tools verify
	$(BIN)/pytest -m verify -ra $(PYTEST_ARGS)

fault-drill:
	$(MAKE) verify PYTEST_ARGS='-s tests/faults'

fuzz: install
	$(MAKE) test PYTEST_ARGS='-m hypothesis --hypothesis-profile fuzz'

# Resolved in an empty environment, so that nothing installed by hand gets pinned. Use the oldest Python we support.
constraints:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	echo 'torch==$(TORCH_VERSION)' > "$$scratch/pins"; \
	PIP_COMPILE=false $(MAKE) install VENV="$$scratch/venv" PINS="$$scratch/pins"; \
	"$$scratch/venv/bin/pip" list --format freeze --exclude-editable --exclude pip > "$$scratch/pins"; \
	{ echo '# Written by `make constraints`.'; sed 's/+cpu$$//' "$$scratch/pins"; } > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

# A build of this version of torch that is already there, one for a GPU included, is kept.
$(VENV)/.installed: pyproject.toml $(PINS) | $(BIN)/pip
	@echo 'Installing into $(VENV); the first time takes a few minutes.'
	@$(PIP) list --format freeze | grep -Eq '^torch==$(TORCH_VERSION)(\+|$$)' \
		|| $(PIP) install --quiet --no-deps '$(TORCH)' 2>/dev/null \
		|| $(PIP) install --no-deps --index-url '$(TORCH_INDEX)' '$(TORCH)' \
		|| { echo 'No CPU build of torch was found. Set TORCH_INDEX to an index that has $(TORCH).' >&2; exit 1; }
	$(PIP) install -qq --constraint $(PINS) --editable '.[dev]'
	@touch $@
