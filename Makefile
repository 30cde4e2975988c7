PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt
EXTRAS := airflow,celery,dask,s3,sentencepiece
COMPOSE ?= docker compose
TORCH := torch==2.13.0
OLDER := .venv-airflow33

.PHONY: demo ui cluster cluster-down test test-ci lint bench bytecode pins

demo: $(VENV)/.airflow demo/dags/recipes/demo.yaml
	$(BIN)/corpusops airflow run demo/dags/recipes/demo.yaml
	$(BIN)/corpusops show demo/dags/recipes/demo.yaml

ui: $(VENV)/.airflow demo/dags/recipes/demo.yaml
	$(BIN)/corpusops airflow up demo

cluster:
	$(PYTHON) scripts/prepare_cluster.py
	$(COMPOSE) up --build --wait
	@echo "Airflow is at http://$$($(COMPOSE) port api-server 8080)"
	@echo "Log in as admin, with the ADMIN_PASSWORD in .env"

cluster-down:
	$(COMPOSE) down

test: $(VENV)/.dev bytecode
	$(BIN)/pytest -n 2 --dist loadgroup -m "not ci"

test-ci: $(VENV)/.torch $(OLDER)/.installed bytecode
	$(BIN)/pytest -n 2 --dist loadgroup -m ci

lint: $(VENV)/.torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.torch bytecode
	$(BIN)/python -m benchmarks $(ARGS)

# Under PYTHONDONTWRITEBYTECODE, each process would compile the package again.
bytecode: | $(BIN)/uv
	$(BIN)/python -m compileall -q corpusops

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --group dev --extra $(EXTRAS) --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt
	cp constraints.txt constraints-airflow33.txt
	echo apache-airflow==3.3.1 | $(BIN)/uv pip compile --quiet pyproject.toml - --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints-airflow33.txt

demo/dags/recipes/demo.yaml: | $(VENV)/.airflow
	$(BIN)/corpusops init demo

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt uv

$(VENV)/.airflow: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[airflow]'
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[$(EXTRAS)]' --group dev
	touch $@

# As a managed service has it: Airflow 3.3, and corpusops with no extra.
$(OLDER)/.installed: pyproject.toml constraints-airflow33.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDER)
	$(BIN)/uv pip install --quiet --python $(OLDER)/bin/python -c constraints-airflow33.txt \
		-e . apache-airflow
	touch $@

# Through pip, which honours a machine's own choice of torch build.
$(VENV)/.torch: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet -c constraints.txt $(TORCH)
	touch $@
