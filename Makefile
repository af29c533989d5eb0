PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The generator sets users' minimum grpcio and protobuf, so it is old, pinned and kept apart.
PROTOC_VENV := .venv-protoc
PROTO_OUT ?= proto

.PHONY: demo test lint proto proto-check benchmark

demo: $(VENV)/.installed
	$(BIN)/masthead demo

test: $(VENV)/.installed
	$(BIN)/pytest

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint

proto: $(PROTOC_VENV)/.installed
	PATH="$(CURDIR)/$(PROTOC_VENV)/bin:$$PATH" python -m grpc_tools.protoc -Iproto \
		--python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) proto/masthead/v1/*.proto
	PATH="$(CURDIR)/$(PROTOC_VENV)/bin:$$PATH" python -m grpc_tools.protoc -Iproto \
		--grpc_python_out=$(PROTO_OUT) proto/masthead/v1/perception.proto

proto-check:
	rm -rf build/proto && mkdir -p build/proto
	$(MAKE) proto PROTO_OUT=build/proto
	diff -r -x '*.proto' -x __init__.py -x __pycache__ -x py.typed build/proto/masthead/v1 proto/masthead/v1

benchmark: $(VENV)/.installed
	$(BIN)/pip install --quiet open3d
	$(BIN)/python benchmarks/lidar_vs_open3d.py
	$(BIN)/python benchmarks/saliency.py
	$(BIN)/python benchmarks/clusterers.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(PROTOC_VENV)/.installed:
	$(PYTHON) -m venv $(PROTOC_VENV)
	$(PROTOC_VENV)/bin/pip install --quiet grpcio-tools==1.66.2 mypy-protobuf==3.6.0
	touch $@
