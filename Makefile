# pi-heif and onnxruntime have no builds for 3.15 yet.
PYTHON ?= python3.14
VENV ?= .venv
BASE ?= main
# `make TORCH=cpu` installs torch without its 5 GB of GPU libraries.
TORCH ?=
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)

# Stages run `python`, which must be the environment's.
RUN := PATH="$(abspath $(VENV))/bin:$$PATH"
PIP := $(VENV)/bin/python -m pip

define SUPPORTED
import platform, sys
version, mac = sys.version_info[:3], platform.mac_ver()[0]
if version[:2] != (3, 14) or version == (3, 14, 1):
    sys.exit("The pinned libraries need Python 3.14, but not 3.14.1. Delete any $(VENV), then: make PYTHON=path/to/python3.14")
if mac and (platform.machine() != "arm64" or int(mac.split(".")[0]) < 14):
    sys.exit("The pinned torch needs an Apple-silicon Python and macOS 14 or later")
endef
export SUPPORTED

.PHONY: repro setup check summary

# DVC stops at a missing dep before any stage runs, without naming the param. validate names it.
repro: setup
	$(RUN) dvc repro || { $(RUN) python stages/validate.py; exit 1; }

setup: $(VENV)/installed

# pip keeps an installed Thimble of the same version, though the pin may be to another build.
$(VENV)/installed: requirements.txt pyproject.toml
	@$(or $(wildcard $(VENV)/bin/python),$(PYTHON)) -c "$$SUPPORTED"
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(if $(TORCH),$(PIP) install --no-deps --index-url $(TORCH_INDEX) $$(grep -h '^torch.*==' $^))
	$(PIP) uninstall -qq -y thimble-pipeline
	$(PIP) install -r requirements.txt -e .
	touch $@

check: setup
	$(RUN) thimble check

# Markdown that compares the workspace with BASE. It includes an error such as a changed test set.
summary: setup
	@git rev-parse --verify "$(BASE)^{commit}" > /dev/null
	@printf '### Metrics\n\n'
	@$(RUN) dvc metrics diff --all --md "$(BASE)"
	@$(RUN) thimble compare --md "$(BASE)" 2>&1 || test $$? = 2

# Thimble's own development

.PHONY: test test-slow bench

$(VENV)/installed-dev: $(VENV)/installed requirements-dev.txt
	$(PIP) install -r requirements-dev.txt
	touch $@

test: $(VENV)/installed-dev
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest -n 2 --dist loadfile

test-slow: $(VENV)/installed-dev
	$(RUN) pytest -m slow -n 2

bench: $(VENV)/installed-dev
	$(PIP) install -q -r requirements-bench.txt
	$(RUN) python -m benchmarks $(ONLY)
