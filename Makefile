PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
CLUSTER_TOOLS ?= .cluster
BUILD_FLAGS ?=

.PHONY: install demo test test-training test-research test-release test-cluster images test-images gate lint docs constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/inkproof demo

test: $(INSTALLED)
	$(BIN)/pytest

test-training test-research test-release: test-%: $(INSTALLED)
	$(BIN)/pytest tests/$*

gate: $(INSTALLED)
	rm -rf build/gate
	$(BIN)/python -m sigmodels.synthetic build/gate/writers --writers 20 --genuine 10 --forged 6
	$(BIN)/inkproof evaluate build/gate/writers --model starter --track --max-eer 3 \
		--workspace build/gate/workspace --junit build/gate/junit.xml --summary build/gate/summary.md

$(CLUSTER_TOOLS)/.installed:
	micromamba create --yes --quiet --prefix $(abspath $(CLUSTER_TOOLS)) --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd seaweedfs=4.18 postgresql=18 actionlint
	$(PYTHON) -m venv $(CLUSTER_TOOLS)/zenml
	$(CLUSTER_TOOLS)/zenml/bin/pip install --quiet "zenml[server]==0.98.0"
	touch $@

test-cluster: $(INSTALLED) $(CLUSTER_TOOLS)/.installed
	INKPROOF_CLUSTER_TOOLS=$(abspath $(CLUSTER_TOOLS)) $(BIN)/pytest tests/cluster

images:
	buildah build --layers $(BUILD_FLAGS) --file infra/service.Dockerfile --tag localhost/inkproof-service .
	buildah build --layers $(BUILD_FLAGS) --file infra/Dockerfile --tag localhost/inkproof .

# It needs root. The pods of the cluster tests run in containers of the built images.
test-images: images
	INKPROOF_TEST_IMAGES=1 $(MAKE) test-cluster

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python -m docs.generate

constraints:
	echo "# The versions that the tests pass with, on Python 3.11. Written by 'make constraints'." > constraints.txt
	$(BIN)/pip list --format freeze --exclude inkproof --exclude pip --exclude setuptools >> constraints.txt
