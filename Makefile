# Every target makes its own environment in .venv on first use, with the Python version in .python-version
# and the package versions in constraints.txt.
BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
BOOTSTRAP_UV := .bootstrap/uv/bin/uv
UV := $(if $(shell command -v uv),uv,$(BOOTSTRAP_UV))
UV_PREREQUISITE := $(filter $(BOOTSTRAP_UV),$(UV))
VENV_STAMP := .venv/python-$(PYTHON_VERSION)
# The editable install links each source file, so it is redone when the list of files changes.
STATE := $(shell (find app common models inference validation -name '*.py*' ! -name '*.pyc' | sort; cat pyproject.toml setup.py constraints.txt) | cksum | cut -d' ' -f1)
installed = .venv/installed-$(1)-$(STATE)
# Without cached bytecode, importing PyMC takes four times as long in every test process and notebook kernel.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-quick lint docs notebooks run-notebooks bench studies constraints clean
.PRECIOUS: $(call installed,%)

demo: $(call installed,core)
	$(BIN)/truecurve demo

install: $(call installed,core)

test: $(call installed,test)
	$(BIN)/pytest -n 2

test-quick: $(call installed,test)
	$(BIN)/pytest -n 2 -m "not slow"

lint: $(call installed,dev)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(call installed,dev)
	$(BIN)/sphinx-build -W --keep-going -q -E docs build/docs

notebooks: $(call installed,notebooks)
	$(BIN)/jupyter lab notebooks

run-notebooks: $(call installed,test)
	$(BIN)/python scripts/run-notebooks.py

# The benchmarks import their oracles and simulation studies from the tests.
bench studies: export PYTHONPATH := tests

bench: $(call installed,bench)
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/timings.py
	$(BIN)/python benchmarks/kinds.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/automatic.py speed command
	$(BIN)/python benchmarks/noise.py speed
	$(BIN)/python benchmarks/splines.py speed
	$(BIN)/python benchmarks/nonlinear.py speed
	$(BIN)/python benchmarks/nonlinear.py scale
	$(BIN)/python benchmarks/lmfit_peer.py
	$(BIN)/python benchmarks/batches.py
	$(BIN)/python benchmarks/groups.py speed scale
	$(BIN)/python benchmarks/likelihoods.py speed
	$(BIN)/python benchmarks/user_models.py models

studies: $(call installed,bench)
	$(BIN)/python benchmarks/groups.py coverage warnings
	$(BIN)/python benchmarks/likelihoods.py coverage
	$(BIN)/python benchmarks/likelihoods.py verdicts
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/intervals.py
	$(BIN)/python benchmarks/nonlinear.py
	$(BIN)/python benchmarks/nonlinear_accuracy.py
	$(BIN)/python benchmarks/defaults.py
	$(BIN)/python benchmarks/integration.py known
	$(BIN)/python benchmarks/noise.py real forecasts slopes persistence verdicts
	$(BIN)/python benchmarks/student.py
	$(BIN)/python benchmarks/automatic.py choices classic forecasts
	$(BIN)/python benchmarks/splines.py chosen ends
	$(BIN)/python benchmarks/user_models.py cases repeats
	$(BIN)/python benchmarks/model_verdicts.py
	$(BIN)/python benchmarks/verdicts.py
	$(BIN)/python benchmarks/other_samplers.py

constraints: | $(UV_PREREQUISITE)
	$(UV) pip compile pyproject.toml --quiet --upgrade --all-extras --universal --python-version $(PYTHON_VERSION) \
		--no-annotate --no-header --output-file constraints.txt

clean:
	rm -rf .venv .bootstrap build *.egg-info

# Any Python can install uv. It runs from /, because pyenv rejects a .python-version that it has not installed.
$(BOOTSTRAP_UV):
	cd / && python3 -m venv --clear "$(CURDIR)/.bootstrap/uv"
	.bootstrap/uv/bin/python -m pip install --quiet --constraint constraints.txt uv

$(VENV_STAMP): | $(UV_PREREQUISITE)
	sh scripts/make-venv.sh $(UV) .venv
	touch $@

$(call installed,%): $(VENV_STAMP) | $(UV_PREREQUISITE)
	$(UV) pip install --quiet --python $(BIN)/python --constraints constraints.txt --build-constraints constraints.txt \
		--editable '.$(if $(filter core,$*),,[$*])' --reinstall-package truecurve \
		--config-settings-package truecurve:editable_mode=strict
	rm -f .venv/installed-$*-*
	touch $@
