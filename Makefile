PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The generator sets users' minimum grpcio and protobuf, so it is old, pinned and kept apart.
PROTOC_VENV := .venv-protoc
PROTO_OUT ?= proto
TENSORRT := $(VENV)/tensorrt
# What the bundled model was trained with.
TORCH ?= torch==2.13.0
# A file's tests stay on one worker, since they share daemons.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
QUICK := tests/geometry tests/messages tests/perception tests/client/test_rig_file.py tests/client/test_synchronizer.py \
	tests/recordings/test_bags.py tests/recordings/test_files.py tests/recordings/test_ros.py tests/sim/test_geometry.py \
	tests/server/test_contacts.py tests/server/test_continuity.py tests/server/test_feed.py \
	tests/server/test_sensor_faults.py
ARM ?= build/arm
# The tests that hold kernels, and ONNX Runtime, against a reference.
ARM_TESTS ?= tests/geometry $(wildcard tests/*/test_*kernels.py) tests/perception/test_filter.py \
	tests/world/test_raster.py tests/world/test_cells.py tests/engines/test_inputs_and_outputs.py tests/engines/test_cpu_graph.py

.PHONY: demo counterparts test quick test-subset test-bounds test-training test-tensorrt test-arm test-arm-kernels \
	test-arm-scenes jetson-check lint proto proto-check benchmark

demo: $(VENV)/.installed
	$(BIN)/masthead demo

test: $(VENV)/.installed tests/node/node_modules
	$(PYTEST)

# What the bridge's and the export's tests run against. Each pins packages of its own, so it is installed apart.
counterparts: $(VENV)/.installed
	scripts/install_ros_for_tests.sh
	scripts/install_ouster_for_tests.sh
	scripts/install_rerun_for_tests.sh

# Under a minute once the kernels are compiled.
quick: $(VENV)/.installed
	$(BIN)/ruff check .
	$(PYTEST) $(QUICK)

# For a second version of Python: the quick tests, and those that lean most on asyncio, threads and processes.
test-subset: $(VENV)/.installed
	$(PYTEST) $(QUICK) tests/client tests/engines tests/server/test_age.py tests/server/test_daemon.py \
		tests/server/test_failing_stages.py tests/server/test_places.py tests/recordings/test_real_files.py

# The kernels get a cache of their own, so that they do not replace the usual ones.
test-bounds: $(VENV)/.installed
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

# Under qemu-user, which shows correctness and not speed. Compiled kernels are kept in $(ARM), so a stopped run resumes.
# The daemon goes first, since it compiles on all cores.
test-arm: test-arm-scenes test-arm-kernels

test-arm-scenes test-arm-kernels: export PYTHONPATH := $(CURDIR)/proto:$(CURDIR)/server:$(CURDIR)/engines:$(CURDIR)/client

test-arm-scenes: $(ARM)/.installed | $(VENV)/.installed
	ARM_PYTHON=$(abspath $(ARM))/bin/python $(BIN)/pytest tests/arm

test-arm-kernels: $(ARM)/.installed
	$(ARM)/bin/python -m pytest $(ARM_TESTS)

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
	$(BIN)/python benchmarks/against_release.py
	$(BIN)/python benchmarks/world.py
	$(BIN)/python benchmarks/calibration_under_way.py
	$(BIN)/python benchmarks/load.py
	$(BIN)/python benchmarks/black_box.py
	$(BIN)/python benchmarks/bridge_overhead.py
	$(BIN)/python benchmarks/radio_link.py
	$(BIN)/python benchmarks/saliency.py
	$(BIN)/python benchmarks/clusterers.py
	$(BIN)/python benchmarks/depth.py
	$(BIN)/python benchmarks/association.py
	$(BIN)/python benchmarks/tracker_vs_stonesoup.py

$(VENV)/.installed: pyproject.toml
	@echo 'Installing the dependencies in $(VENV). This takes a minute or two.'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Without npm, the tests that need Node are skipped.
tests/node/node_modules: tests/node/package.json
	if command -v npm > /dev/null; then npm install --silent --no-package-lock --prefix tests/node && touch $@; fi

$(VENV)/.training: $(VENV)/.installed
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[train]'
	touch $@

$(ARM)/.installed: pyproject.toml scripts/install_arm_python.sh | $(VENV)/.installed
	scripts/install_arm_python.sh $(BIN)/pip $(ARM)
	touch $@

$(PROTOC_VENV)/.installed:
	$(PYTHON) -m venv $(PROTOC_VENV)
	$(PROTOC_VENV)/bin/pip install --quiet grpcio-tools==1.66.2 mypy-protobuf==3.6.0
	touch $@
