# Each of setup, install, demo, test, fuzz, sanitize, lint, bench and wheel sets itself up on a fresh Debian 12.

SYSTEM_PYTHON ?= /usr/bin/python3
WHEEL_PYTHON ?= $(SYSTEM_PYTHON)
BUNDLE_PYTHON ?= python3.12
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
PYTHON := .venv/bin/python
CXX_FILES = $(shell find src include tests examples tools $(wildcard benchmarks) -name '*.cc' -o -name '*.[ch]')

BUILD_PACKAGES := ccache clang-19 cmake libabsl-dev libeigen3-dev libfarmhash-dev libfmt-dev libgif-dev libgmock-dev \
  libgtest-dev libicu-dev libjpeg-dev liblapacke-dev libleveldb-dev libmicrohttpd-dev libopenblas0-pthread libpng-dev \
  libprotobuf-dev libre2-dev libsimdjson-dev libsleef-dev libsnappy-dev libzstd-dev lld-19 llvm-19-dev ninja-build \
  libgloo-dev libgnutls28-dev libgrpc++-dev libnghttp2-dev libssl-dev libucx-dev protobuf-compiler python3-dev \
  python3-venv zlib1g-dev

TOOLCHAIN := -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
  $(foreach kind,EXE MODULE SHARED,-DCMAKE_$(kind)_LINKER_FLAGS=-fuse-ld=lld-19)

# ccache needs this to keep what was compiled with a precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros

.PHONY: packages setup install demo test fuzz sanitize sanitize-address sanitize-thread lint format bench wheel gpu-bundle clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

setup: build/build.ninja
	ninja -C build -j$(JOBS) _core tensormill_model_server
	@$(PYTHON) -m compileall -q python

# What `pip install` needs of the system.
packages:
	@tools/install_packages.sh $(BUILD_PACKAGES)

install: build/build.ninja
	ninja -C build -j$(JOBS) tensormill_installed
	cmake --install build --prefix '$(PREFIX)'

demo: setup .venv/installed-examples
	@tools/install_packages.sh dataset-fashion-mnist
	$(PYTHON) examples/fashion_mnist.py

test: setup .venv/installed-test .venv/installed-serving-client
	@tools/install_packages.sh curl default-jdk-headless g++ golang-go libjna-java openssl pkg-config
	ninja -C build -j$(JOBS) tensormill_installed tensormill_tests gpu_simulator_tests tensormill_gpu_tests
	build/tensormill_tests --gtest_brief=1
	build/gpu_simulator_tests --gtest_brief=1
	tests/gpu_simulator/run_tests.sh build $(PYTHON)
	$(PYTHON) -m pytest -q --numprocesses 2 --dist loadfile
	if [ -d ../shared/corpus ]; then $(PYTHON) ../shared/corpus/check.py tensormill; fi

# Each parser in turn, or those in FUZZ_TARGETS. FUZZER=tensormill_fuzz_formats builds only those of src/formats.
FUZZER ?= tensormill_fuzz
FUZZ_SECONDS ?= 30
fuzz: build-address/build.ninja
	ninja -C build-address -j$(JOBS) $(FUZZER)
	tests/fuzz/run.sh build-address/$(FUZZER) $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# The C++ tests, under AddressSanitizer with UndefinedBehaviorSanitizer, and then under ThreadSanitizer.
sanitize: sanitize-address sanitize-thread
sanitize-thread: export TSAN_OPTIONS := die_after_fork=0 suppressions=tests/cpp/thread_sanitizer.txt
sanitize-address sanitize-thread: sanitize-%: build-%/build.ninja
	ninja -C build-$* -j$(JOBS) tensormill_tests
	build-$*/tensormill_tests --gtest_brief=1

lint: setup .venv/installed-lint
	@tools/install_packages.sh clang-format-19 clang-tidy-19 libclang-19-dev libdnnl-dev
	@cmake build > /dev/null  # A benchmark includes oneDNN, and has a compile command only once that is found.
	$(PYTHON) tools/check_layers.py
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	ninja -C build _core_stub
	.venv/bin/mypy
	@echo clang-format; clang-format-19 --dry-run --Werror $(CXX_FILES)
	ninja -C build -j$(JOBS) tidy_plugin tensormill_tests tensormill_gpu_tests  # clang-tidy reads the build's precompiled headers.
	@echo clang-tidy; printf '%s\n' $(filter %.cc,$(CXX_FILES)) build/CMakeFiles/*/cmake_pch.hxx.cxx \
	  | xargs -P$(JOBS) -n1 clang-tidy-19 -p build --quiet --load build/libtidy_plugin.so

format: .venv/installed-lint
	@tools/install_packages.sh clang-format-19
	.venv/bin/ruff format
	@clang-format-19 -i $(CXX_FILES)

bench: setup .venv/installed-test .venv-peers/installed
	$(PYTHON) benchmarks/startup.py
	$(PYTHON) benchmarks/loops.py
	$(PYTHON) benchmarks/scaling.py
	$(PYTHON) benchmarks/checkpoints.py
	$(PYTHON) benchmarks/saved_models.py
	$(PYTHON) benchmarks/keras_fit.py
	$(PYTHON) benchmarks/input_pipelines.py tensorflow
	$(PYTHON) benchmarks/input_pipelines.py tensormill
	$(PYTHON) benchmarks/wide_and_deep.py
	ninja -C build -j$(JOBS) op_sweep_loop serving_load
	$(PYTHON) benchmarks/server_memory.py
	$(PYTHON) benchmarks/serving.py
	$(PYTHON) benchmarks/serving_stress.py
	$(PYTHON) benchmarks/op_sweep.py
	$(PYTHON) benchmarks/compare.py --json build/workloads.json $(WORKLOADS)
	$(PYTHON) benchmarks/compare.py --json build/more_workloads.json --file benchmarks/more_workloads.py
	$(PYTHON) benchmarks/compare.py --bfloat16 --file benchmarks/more_workloads.py gpt2_decode bert_base_infer dcgan_train
	$(PYTHON) benchmarks/corpus_models.py
	$(PYTHON) benchmarks/sharing.py
	$(PYTHON) benchmarks/compare_peers.py --json build/peers.json --peer .venv-peers/bin/python $(WORKLOADS)
	$(PYTHON) benchmarks/chart.py build/workloads.json build/more_workloads.json build/peers.json > build/performance.svg

# For WHEEL_PYTHON's version. Another version's wheel compiles only the extension module again.
wheel: .venv/installed-build .venv/installed-wheel
	@tools/install_packages.sh icu-devtools
	rm -rf build-wheel/plain
	CMAKE_ARGS='$(TOOLCHAIN)' $(PYTHON) -m pip --python $(WHEEL_PYTHON) wheel --no-deps --wheel-dir build-wheel/plain \
	  --config-settings build-dir=build-wheel .
	PATH="$(abspath .venv/bin):$$PATH" tools/bundle_wheel.sh build-wheel/plain/*.whl dist

# For a machine that has a GPU and no network. BUNDLE_PYTHON has the version of that machine's Python, and its headers.
gpu-bundle: setup
	@tools/install_packages.sh patchelf xz-utils
	cmake build -DTENSORMILL_BUNDLE_PYTHON="$$($(BUNDLE_PYTHON) -c 'import sys; print(sys.executable)')" > /dev/null
	ninja -C build -j$(JOBS) gpu_bundle_parts
	$(PYTHON) tools/gpu_bundle/gather.py build build/tensormill-gpu $(wildcard ../shared/corpus)
	mkdir -p dist
	tar -C build --sort=name -I 'xz -T$(JOBS) --x86 --lzma2=preset=6' -cf dist/tensormill-gpu.tar.xz tensormill-gpu

clean:
	rm -rf build build-* dist .venv .venv-peers python/tensormill/_core.* python/tensormill/protos.binpb \
	  python/tensormill/tensormill_model_server

build/build.ninja: Makefile .venv/installed-build
	cmake -S . -B build -G Ninja -DTENSORMILL_TESTS=ON -DTENSORMILL_PRECOMPILE=ON $(TOOLCHAIN) \
	  -DPython_EXECUTABLE=$(abspath $(PYTHON))

build-address/build.ninja build-thread/build.ninja: build-%/build.ninja: Makefile
	@tools/install_packages.sh $(BUILD_PACKAGES) libclang-rt-19-dev
	cmake -S . -B build-$* -G Ninja -DTENSORMILL_SANITIZE=$* -DTENSORMILL_TESTS=ON -DTENSORMILL_PRECOMPILE=ON \
	  -DTENSORMILL_PYTHON=OFF $(TOOLCHAIN)

# The package is used where it lies, so a change to it needs no reinstalling.
.venv/created: Makefile
	@tools/install_packages.sh $(BUILD_PACKAGES)
	$(SYSTEM_PYTHON) -m venv .venv
	echo "$(CURDIR)/python" > "$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/tensormill.pth"
	printf '#!/bin/sh\nexec "$$(dirname "$$0")/python" -m tensormill "$$@"\n' > .venv/bin/tensormill
	chmod +x .venv/bin/tensormill
	@touch $@

.venv/installed-%: pyproject.toml .venv/created
	$(PYTHON) tools/list_requirements.py $* > $@
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $@

# It asks for the package `tensorflow`, which would overwrite the tests' tensorflow-cpu.
.venv/installed-serving-client: .venv/installed-test
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps tensorflow-serving-api
	@touch $@

# Apart from .venv, since these take gigabytes and have their own needs of NumPy and protobuf. torch.compile runs g++.
.venv-peers/installed: benchmarks/peers/requirements.txt .venv/created
	@tools/install_packages.sh g++
	$(SYSTEM_PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
