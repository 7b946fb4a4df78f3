# Short names for the usual commands. CMake and Ninja do the building.
#
#   make            build/nybble and the shared library
#   make install    put those, the headers and shell completion under PREFIX, by default /usr/local
#   make wheel      a Python wheel in dist/, which carries the libraries that it needs
#   make demo       label a photo and answer a prompt at 4 bits; IMAGE=photo.jpg and PROMPT=text name your own
#   make test       the native tests, samples on GPUs, Arm64 and under sanitizers, and quick comparisons with other engines
#   make test-gpu   the GPU's tests whole, on PoCL and the two emulators, and samples on Oclgrind and Intel's OpenCL runtime
#   make test-arm64 the native tests, cross-compiled for Arm64, under QEMU
#   make test-packages
#                   pip's installs, a static core, and the examples that need Ray, PyTorch and ONNX Runtime's clients
#   make test-server
#                   the server's tests whole, with an agent framework, nginx, Chromium and 10,000 requests
#   make test-full  all of those whole, builds with Clang and without optional libraries, and an emulated CPU with AVX-512
#   make fuzz       run each parser's libFuzzer target for ten minutes; FUZZ_SECONDS and FUZZED choose otherwise
#   make lint       formatting, clang-tidy, ruff, mypy, shellcheck, the folder layers, and whether the sources compile for macOS
#   make record-names
#                   add the new public names to tests/packaging/public_names.txt
#   make option-docs
#                   write the manual's tables of options and Python's types from src/api/option_table.cpp
#   make format     apply the formatters
#   make bench      race ONNX Runtime, OpenVINO, MNN, ncnn and llama.cpp; ARGS="--only resnet --rounds 9" passes options
#   make bench-language, bench-loading, bench-norms
#                   race llama.cpp, compiled for this CPU; ONNX Runtime's load; and PyTorch's norms. They take ARGS too.
#   make bench-server
#                   race llama-server, which it compiles for this CPU unless LLAMA_SERVER names one, with ARGS
#   make bench-tasks, bench-frames
#                   race faster-whisper, CTranslate2, fastembed and ONNX Runtime at whole tasks, and OpenCV on frames, with ARGS
#   make bench-speculation
#                   time answers of trained models with each kind of --draft, with ARGS
#   make bench-interfaces
#                   time a sampled answer through the command, C and Python, with ARGS
#   make bench-published, bench-exported
#                   race ONNX Runtime on speech, detection and quantised models, and on twenty kinds of network, with ARGS
#   make bench-narrow
#                   race the int8 of ONNX Runtime, OpenVINO and MNN, and OpenVINO's bf16, with ARGS
#   make bench-operators
#                   race ONNX Runtime on single operators in random shapes, worst first; ARGS="--seed 7" draws others
#   make bench-calibration
#                   measure and plot what calibrated models lose, beside llama.cpp's formats; it takes an hour, and ARGS
#   make bench-scaling
#                   load models at ten times the usual count of nodes and tensors
#   make bench-pressure
#                   time runs at ten times the size, with too many threads and beside busy processes
#   make bench-arm  count the instructions in the Arm kernels' inner loops, and model them with llvm-mca
#   make bench-opencl
#                   race CLBlast, and tuned models against untuned ones, which take ARGS
#   make bench-gpu  bundle the checks and races for a machine with an NVIDIA GPU, as build/nybble-gpu.tar.gz
#   make clean      remove build/

JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
PYTHON ?= python3
VENV ?= .venv
PREFIX ?= /usr/local

INSTALL := scripts/install-packages.sh
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
WITH_TESTS := -DNYBBLE_TESTS=ON -DNYBBLE_TEST_PCH=ON
BUILD = cmake --build $(1) --parallel $(JOBS)
CTEST = ctest --test-dir $(1) --parallel $(JOBS) --output-on-failure --no-tests=error
WITH_PYTHON := -DNYBBLE_PYTHON=ON -DPython_EXECUTABLE="$(abspath $(VENV))/bin/python"
PYTEST := NYBBLE="$(CURDIR)/build/nybble" PYTHONPATH="$(CURDIR)/build/python" \
          $(VENV)/bin/pytest -q -n $(JOBS) --dist loadfile --no-loadscope-reorder
ORACLES := tests/oracles tests/python tests/packaging scripts/tests
CXX_FILES = $(shell find bench cli examples include python src tests \
                    -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.cl' -o -name '*.mm')

# Otherwise ccache does not keep what is compiled with a precompiled header.
export CCACHE_SLOPPINESS ?= pch_defines,time_macros

# Keeps PoCL's compiled kernels out of the user's cache.
export POCL_CACHE_DIR ?= $(CURDIR)/build/pocl

# The sample under sanitizers: the readers of model files, and the threads. `make test-full` has every layer.
SANITIZED := base quant formats hub media
# Those that ThreadSanitizer runs whole. The native tests have a sample under it.
THREADED := base runtime threads
# The oracle tests that go through every engine, and so can go through a GPU.
ON_ANY_ENGINE := convolution_cases fusion matmul_nbits norm_cases onnx_nodes operator_cases random_graphs random_windows \
                 rewrite_cases run_time_values control_flow microsoft_operators quantized_onnx sampling_operators
FUZZED ?= onnx gguf safetensors npy nyb tokenizer template request schema answer
FUZZ_SECONDS ?= 600
OCLGRIND := scripts/run-under-oclgrind.sh build/tests/gpu/gpu_layers_test --gtest_brief=1 --gtest_filter='GpuEveryKernel*:GpuPacking*'

.PHONY: all install wheel record-names option-docs test-packages test-server bench-server \
        demo test test-full test-native test-sanitize test-oracles test-minimal test-avx512 lint format bench \
        bench-language bench-loading bench-norms bench-published bench-scaling bench-calibration bench-opencl bench-gpu \
        bench-arm bench-pressure bench-operators bench-narrow bench-exported bench-speculation bench-tasks bench-frames \
        bench-interfaces test-threads test-clang test-gpu fuzz clean \
        test-arm64 test-arm64-sample configure configure-tests configure-sanitize configure-arm64
.NOTPARALLEL:

all: configure
	$(call BUILD,build) --target nybble_cli nybble_shared

install: all
	cmake --install build --prefix "$(PREFIX)" --strip

wheel: $(VENV)/base.installed
	@$(INSTALL) build
	$(VENV)/bin/pip wheel --no-deps --wheel-dir dist .

demo: all
	@scripts/demo.sh

test: test-native test-sanitize test-arm64-sample test-oracles

test-native: configure-tests
	$(call BUILD,build)
	$(call CTEST,build) --label-exclude gpu
	@# Oclgrind and the emulators run every kernel, since they compile far more quickly than PoCL.
	NYBBLE_TEST_SAMPLE=1 GTEST_FILTER='-GpuEveryKernel*' $(call CTEST,build) --label-regex gpu
	NYBBLE_TEST_SAMPLE=1 $(OCLGRIND)

test-gpu: configure-tests $(VENV)/base.installed
	$(call BUILD,build)
	$(call CTEST,build) --label-regex gpu --timeout 7200
	$(OCLGRIND)
	NYBBLE_TEST_SAMPLE=1 scripts/run-on-intel-opencl.sh build/intel-opencl $(call CTEST,build) --tests-regex ^gpu_
	NYBBLE_TEST_BACKEND=cuda-emulated $(call CTEST,build) --tests-regex ^gpu_ --timeout 7200
	NYBBLE_TEST_BACKEND=metal-emulated $(call CTEST,build) --tests-regex ^gpu_ --timeout 7200
	NYBBLE_TEST_BACKEND=opencl $(PYTEST) $(ON_ANY_ENGINE:%=tests/oracles/onnx_models/test_%.py) -m "not slow and not torch"

test-sanitize: configure-sanitize
	$(call BUILD,build/sanitize) --target $(SANITIZED:%=tests/%/all)
	NYBBLE_TEST_SAMPLE=1 $(call CTEST,build/sanitize) --label-regex "^($$(echo $(SANITIZED) | tr ' ' '|'))$$"

test-arm64-sample: configure-arm64
	$(call BUILD,build/arm64) --target cpu_test
	NYBBLE_TEST_SAMPLE=1 $(call CTEST,build/arm64) --tests-regex ^cpu

test-arm64: configure-arm64
	$(call BUILD,build/arm64)
	$(call CTEST,build/arm64) --timeout 7200

test-oracles: configure-tests
	$(call BUILD,build) --target nybble_cli nybble_shared nybble_python
	$(PYTEST) $(ORACLES) -m "not slow and not torch"

test-packages: configure-tests $(VENV)/clients.installed
	$(call BUILD,build) --target nybble_cli nybble_shared nybble_python
	$(PYTEST) tests/python tests/packaging

test-server: configure-tests $(VENV)/server.installed
	@$(INSTALL) server
	$(call BUILD,build) --target nybble_cli
	$(PYTEST) tests/oracles/serving

record-names: configure-tests
	$(call BUILD,build) --target nybble_cli nybble_python
	PYTHONPATH=build/python:tests/oracles $(VENV)/bin/python tests/packaging/public_names.py

option-docs: configure-tests
	$(call BUILD,build) --target nybble_python
	PYTHONPATH=build/python $(VENV)/bin/python scripts/write_option_docs.py

test-minimal: configure-tests
	$(CONFIGURE) -B build/minimal $(WITH_TESTS) -DNYBBLE_HUB=OFF -DNYBBLE_IMAGES=OFF -DNYBBLE_AUDIO=OFF -DNYBBLE_TEXT=OFF -DNYBBLE_OPENCL=OFF \
	  -DNYBBLE_CUDA=OFF -DNYBBLE_SERVER=OFF
	$(call BUILD,build/minimal)
	$(call CTEST,build/minimal)

test-clang: configure-tests
	@$(INSTALL) fuzz
	$(CONFIGURE) -B build/clang -DNYBBLE_TESTS=ON -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_C_COMPILER=clang-19
	$(call BUILD,build/clang)
	$(call CTEST,build/clang) --label-exclude gpu

test-threads: configure-tests
	$(CONFIGURE) -B build/threads $(WITH_TESTS) -DNYBBLE_SANITIZE_THREADS=ON -DNYBBLE_BENCH=OFF
	$(call BUILD,build/threads) --target $(THREADED:%=tests/%/all) nybble_cli
	$(call CTEST,build/threads) --label-regex "^($$(echo $(THREADED) | tr ' ' '|'))$$"
	NYBBLE="$(CURDIR)/build/threads/nybble" setarch -R $(VENV)/bin/pytest -q -n $(JOBS) -m "not slow" \
	  tests/oracles/serving/test_load.py

test-full: test-native test-gpu test-arm64 test-minimal test-clang test-threads configure-sanitize \
           $(VENV)/clients.installed $(VENV)/server.installed
	@$(INSTALL) server
	$(call BUILD,build/sanitize)
	$(call CTEST,build/sanitize) --label-exclude gpu
	@# PoCL's compiler never frees its memory.
	NYBBLE_TEST_SAMPLE=1 ASAN_OPTIONS=detect_leaks=0 $(call CTEST,build/sanitize) --label-regex gpu
	$(PYTEST) $(ORACLES)
	$(MAKE) test-avx512

test-avx512: configure-tests
	@$(INSTALL) emulator
	$(call BUILD,build) --target cpu_test
	scripts/run-on-emulated-avx512.sh build/bochs build/tests/cpu/cpu_test

fuzz: all $(VENV)/base.installed
	@$(INSTALL) fuzz
	$(CONFIGURE) -B build/fuzz -DCMAKE_CXX_COMPILER=clang++-19 -DNYBBLE_FUZZ=ON -DNYBBLE_CLI=OFF -DNYBBLE_BENCH=OFF \
	  -DNYBBLE_HUB=OFF -DNYBBLE_IMAGES=OFF -DNYBBLE_AUDIO=OFF -DNYBBLE_OPENCL=OFF -DNYBBLE_CUDA=OFF
	$(call BUILD,build/fuzz) --target nybble_fuzz
	PYTHONPATH=$$(printf '%s:' tests/oracles/*/) $(VENV)/bin/python tests/oracles/fuzz_seeds.py build/fuzz/corpus
	printf '%s\n' $(FUZZED) | xargs -n 1 -P $(JOBS) scripts/fuzz.sh build/fuzz $(FUZZ_SECONDS)

lint: configure-tests $(VENV)/lint.installed
	@$(INSTALL) lint clblast arm64
	$(VENV)/bin/python scripts/check_layers.py
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	shellcheck .ci/run scripts/*.sh
	$(VENV)/bin/python scripts/check_macos.py --jobs $(JOBS)
	$(VENV)/bin/python scripts/tidy.py --jobs $(JOBS)

format: $(VENV)/base.installed
	@$(INSTALL) lint
	@clang-format-19 -i $(CXX_FILES)
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format

bench: configure $(VENV)/race.installed
	$(call BUILD,build) --target nybble_cli nybble_limits
	$(VENV)/bin/python -m bench $(if $(IMAGE),--photo "$$IMAGE") $(ARGS)

bench-narrow: configure $(VENV)/race.installed
	$(call BUILD,build) --target nybble_cli nybble_limits
	$(VENV)/bin/python -m bench.narrow $(ARGS)

bench-language: configure $(VENV)/llama.installed
	$(call BUILD,build) --target nybble_cli nybble_limits
	$(VENV)/bin/python -m bench.language $(ARGS)

bench-exported bench-loading bench-norms bench-pressure bench-published bench-scaling: bench-%: configure $(VENV)/torch.installed
	$(call BUILD,build) --target nybble_cli nybble_limits
	$(VENV)/bin/python -m bench.$* $(ARGS)

bench-speculation: configure $(VENV)/race.installed
	$(call BUILD,build) --target nybble_cli nybble_limits
	$(VENV)/bin/python -m bench.speculation $(ARGS)

bench-server: configure $(VENV)/base.installed
	$(call BUILD,build) --target nybble_cli nybble_limits
	test -n "$(LLAMA_SERVER)" || scripts/build-llama-server.sh $(VENV) build/llama-server
	LLAMA_SERVER="$(or $(LLAMA_SERVER),build/llama-server/bin/llama-server)" $(VENV)/bin/python -m bench.server $(ARGS)

bench-tasks bench-frames: bench-%: configure-tests $(VENV)/tasks.installed
	$(call BUILD,build) --target nybble_cli nybble_limits nybble_python
	PYTHONPATH=build/python $(VENV)/bin/python -m bench.$* $(ARGS)

bench-interfaces: configure-tests
	$(call BUILD,build) --target nybble_cli nybble_limits nybble_shared nybble_python
	PYTHONPATH=build/python $(VENV)/bin/python -m bench.interfaces $(ARGS)

bench-operators: configure-tests
	$(call BUILD,build) --target nybble_python
	PYTHONPATH=build/python $(VENV)/bin/python -m bench.operators $(ARGS)

bench-arm: configure-arm64 $(VENV)/base.installed
	@$(INSTALL) mca
	$(call BUILD,build/arm64) --target nybble_cpu
	$(VENV)/bin/python -m bench.arm_loops

bench-calibration: configure $(VENV)/charts.installed
	test -d build/llama.cpp || micromamba create --yes --quiet --prefix "$(CURDIR)/build/llama.cpp" --channel conda-forge 'llama.cpp=9222=cpu*'
	$(call BUILD,build) --target nybble_cli nybble_limits
	$(VENV)/bin/python -m bench.calibration $(ARGS)

bench-opencl: $(VENV)/torch.installed
	@$(INSTALL) build clblast
	@$(CONFIGURE) -B build
	$(call BUILD,build) --target nybble_cli nybble_limits nybble_clblast_race
	build/bench/nybble_clblast_race
	$(VENV)/bin/python -m bench.opencl $(ARGS)

bench-gpu: configure-tests
	$(call BUILD,build) --target nybble_cli nybble_gpu_kernels gpu_layers_test gpu_operations_test gpu_runtime_test
	scripts/bundle-gpu.sh build $(VENV)

clean:
	rm -rf build

configure:
	@$(INSTALL) build
	@test -f build/build.ninja || $(CONFIGURE) -B build

# The options only add targets, so the library is not compiled again.
configure-tests: $(VENV)/base.installed
	@$(INSTALL) build test python
	@$(CONFIGURE) -B build $(WITH_TESTS) $(WITH_PYTHON)

configure-sanitize:
	@$(INSTALL) build test
	@$(CONFIGURE) -B build/sanitize $(WITH_TESTS) -DNYBBLE_SANITIZE=ON -DNYBBLE_CLI=OFF -DNYBBLE_BENCH=OFF

configure-arm64:
	@$(INSTALL) build arm64
	@scripts/fetch-arm64-libraries.sh build/arm64/root
	@$(CONFIGURE) -B build/arm64 --no-warn-unused-cli --toolchain cmake/Arm64Linux.cmake -DCMAKE_FIND_ROOT_PATH="$(CURDIR)/build/arm64/root" \
	  -DNYBBLE_TESTS=ON -DNYBBLE_SHARED=OFF -DNYBBLE_HUB=OFF -DNYBBLE_IMAGES=OFF -DNYBBLE_AUDIO=OFF -DNYBBLE_OPENCL=OFF -DNYBBLE_CUDA=OFF \
	  -DNYBBLE_SERVER=OFF

$(VENV)/%.installed: requirements/%.txt requirements/base.txt
	@$(INSTALL) python
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@
