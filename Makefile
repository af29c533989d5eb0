PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The generator sets users' minimum grpcio and protobuf, so it is old, pinned and kept apart.
PROTOC_VENV := .venv-protoc
PROTO_OUT ?= proto
TENSORRT := $(VENV)/tensorrt
# What the bundled model was trained with.
TORCH ?= torch==2.13.0

.PHONY: demo test test-bounds test-training test-tensorrt jetson-check lint proto proto-check benchmark

demo: $(VENV)/.installed
	$(BIN)/masthead demo

test: $(VENV)/.installed
	$(BIN)/pytest

# The kernels are compiled apart, since Numba's cache does not know of the check.
test-bounds: $(VENV)/.installed
	rm -rf build/checked-kernels
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/checked-kernels $(BIN)/pytest tests/server/test_malformed.py

test-training: $(VENV)/.training
	$(BIN)/pytest tests/training

# The runner against each TensorRT version's real signatures, and the graph against NVIDIA's own builder.
test-tensorrt: $(VENV)/.installed
	scripts/install_tensorrt_bindings.sh $(BIN)/pip $(TENSORRT)
	PYTHONPATH=$(TENSORRT)/rtx $(BIN)/pytest tests/engines/test_tensorrt.py -k nvidias_own
	for bindings in $(TENSORRT)/1*; do \
		TENSORRT_BINDINGS=$$bindings $(BIN)/pytest tests/engines/test_tensorrt.py -k 'not nvidias_own' || exit 1; \
	done

# The image's Python requirements, for JetPack 6 and 7.2. Only PyCUDA may lack a wheel.
jetson-check: $(VENV)/.installed
	for target in '3.10 --python-platform aarch64-manylinux_2_35' '3.12 --python-platform aarch64-manylinux_2_39'; do \
		$(BIN)/uv pip compile --quiet pyproject.toml --extra jetson --only-binary :all: --no-binary pycuda \
			--python-version $$target > /dev/null || exit 1; \
	done

lint: $(VENV)/.training
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint

proto: $(PROTOC_VENV)/.installed
	PATH="$(abspath $(PROTOC_VENV))/bin:$$PATH" python -m grpc_tools.protoc -Iproto \
		--python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) proto/masthead/v1/*.proto
	PATH="$(abspath $(PROTOC_VENV))/bin:$$PATH" python -m grpc_tools.protoc -Iproto \
		--grpc_python_out=$(PROTO_OUT) proto/masthead/v1/perception.proto

proto-check:
	rm -rf build/proto && mkdir -p build/proto
	$(MAKE) proto PROTO_OUT=build/proto
	diff -r -x '*.proto' -x __init__.py -x __pycache__ -x py.typed build/proto/masthead/v1 proto/masthead/v1

benchmark: $(VENV)/.installed
	$(BIN)/pip install --quiet open3d stonesoup
	$(BIN)/python benchmarks/lidar_vs_peers.py
	$(BIN)/python benchmarks/whole_frame.py
	$(BIN)/python benchmarks/load.py
	$(BIN)/python benchmarks/radio_link.py
	$(BIN)/python benchmarks/saliency.py
	$(BIN)/python benchmarks/clusterers.py
	$(BIN)/python benchmarks/depth.py
	$(BIN)/python benchmarks/association.py
	$(BIN)/python benchmarks/tracker_vs_stonesoup.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)/.training: $(VENV)/.installed
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[train]'
	touch $@

$(PROTOC_VENV)/.installed:
	$(PYTHON) -m venv $(PROTOC_VENV)
	$(PROTOC_VENV)/bin/pip install --quiet grpcio-tools==1.66.2 mypy-protobuf==3.6.0
	touch $@
