PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest -q

.PHONY: help install demo test lint format lock clean

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /|/' | awk -F'|' '{printf "  %-18s %s\n", $$1, $$2}'

install: $(INSTALLED) ## Create .venv with the locked dependencies

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --no-deps --require-hashes -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@

demo: $(INSTALLED) ## Show both stories on a real Kafka and Redis
	$(BIN)/intentd demo

test: lint ## Run every check that CI runs
	$(PYTEST)

test-kubernetes: $(INSTALLED) ## Run GPU recovery against a real Kubernetes API server
	$(PYTEST) tests/kubernetes

lint: $(INSTALLED) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED) ## Format the code
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

lock: ## Write requirements.lock from pyproject.toml (needs uv)
	uv pip compile --quiet --universal --generate-hashes --no-header --python-version 3.11 \
		--extra local --group dev pyproject.toml -o requirements.lock

clean: ## Remove what the other targets made
	rm -rf .venv build dist .*_cache .hypothesis
