# For another Python: make PYTHON=python3.12
PYTHON ?= python3
RUN := .venv/bin/python -m
READY := .venv/installed

.PHONY: book quick test lint lint-js lab workshop test-install test-colab test-oldest test-rerun clean

book: $(READY)
	@$(RUN) tools.execute
	@$(RUN) tools.site

lint: $(READY) lint-js
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

quick: lint
	$(RUN) pytest -m "not built and not slow"

test: lint
	$(RUN) pytest -m "not built"
	$(RUN) tools.execute
	$(RUN) tools.site
	$(RUN) pytest -m built

ifneq ($(shell command -v npm)$(BOOK_REQUIRE_BROWSER),)
lint-js: node_modules/.package-lock.json
	npm run --silent lint
else
lint-js:
	@echo "npm is not installed, so the JavaScript was not linted."
endif

lab: $(READY)
	$(RUN) jupyterlab --LabApp.default_url=/lab/tree/notebooks/00_tour.ipynb

workshop: book
	@$(RUN) tools.workshop

test-install test-colab test-oldest test-rerun: test-%: $(READY)
	$(RUN) tools.trials $*

clean:
	rm -rf _build

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --ignore-scripts

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'from tools.check_setup import unsupported; raise SystemExit(unsupported() or 0)'
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	$(RUN) pip install --disable-pip-version-check -r requirements.txt
	$(RUN) pip install --disable-pip-version-check --quiet --no-deps --no-build-isolation -e .
	touch $@
