# Every target sets up what it needs, in .venv and build. See docs/development.md.
PYTHON ?= python3
WERROR ?= OFF
WITH_CUDA ?= OFF
FROM_WHEEL ?= OFF
WORKERS ?= auto
CLANG ?= clang++
FUZZ_SECONDS ?= 1800
DATA := "$${RNNFAST_DATA:-build/data}"

# Taken as typed and handed over in the environment, so that neither make nor the shell reads it.
override TEXT := $(value TEXT)
export TEXT
# The tests start many processes, each of which would otherwise compile the package again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/.venv/bin:$(PATH)

BIN := .venv/bin
SANITIZED := build/sanitized
THREAD_SANITIZED := build/thread-sanitized
WHEEL := build/wheel
INSTALL := -m pip install --quiet --disable-pip-version-check
# Folders are listed too: removing a source changes its folder's date.
BUILD_INPUTS := CMakeLists.txt pyproject.toml $(shell find cmake csrc)
VARIANT := werror-$(WERROR)-cuda-$(WITH_CUDA)
CMAKE_OPTIONS := -Ccmake.define.RNNFAST_WERROR=$(WERROR) -Ccmake.define.RNNFAST_CUDA=$(WITH_CUDA) \
  -Ccmake.define.RNNFAST_TESTS=ON
# One build serves every check: the editable one, or with FROM_WHEEL=ON that of the wheel.
ifeq ($(FROM_WHEEL),ON)
  RELEASE := $(WHEEL)/cmake
  EXTENSION := .venv/extension-wheel-$(VARIANT)
else
  RELEASE := build/release
  EXTENSION := .venv/extension-editable-$(VARIANT)
endif
# The GPU emulator switches stacks in assembly that is written for Linux.
BUILD_EMULATOR = test "$$(uname)" != Linux || $(BIN)/cmake --build $(1) --target emulator
# A spinning OpenMP thread would take its core from another worker.
test sanitize sanitize-threads: export OMP_WAIT_POLICY ?= passive
PYTEST := -m pytest --numprocesses=$(WORKERS) --dist=worksteal

.PHONY: build demo emulator test bench performance docs wheel example fuzz lint sanitized-build \
  sanitize gpu-check sanitize-threads portable-wheel check-windows check-macos check-arm \
  cross-compile clean
.NOTPARALLEL:

build: $(EXTENSION)

demo: build
	@$(BIN)/rnnfast demo $${TEXT:+-- "$$TEXT"}

emulator: build
	$(call BUILD_EMULATOR,$(RELEASE))

test: emulator .venv/group-test .venv/openvino
	RNNFAST_EMULATOR=$(CURDIR)/$(RELEASE)/emulator $(BIN)/python $(PYTEST) $(ARGS)

bench: build .venv/group-bench .venv/openvino
	$(BIN)/python bench/report.py $(ARGS)

docs: build .venv/group-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

performance: build .venv/group-bench .venv/openvino
	$(BIN)/python bench/page.py $(ARGS)

wheel: $(WHEEL)/$(VARIANT)

# The example finds the library where pip has installed it, as a user's project would.
example: build .venv/group-test
	test -d $(DATA)/pretrained || { echo "Set RNNFAST_DATA: see docs/development.md" >&2; exit 1; }
	rm -rf build/example
	$(BIN)/cmake -S examples/find_speech -B build/example -G Ninja -DCMAKE_C_FLAGS="-Wall -Wextra -Werror" \
	  -DCMAKE_PREFIX_PATH="$$($(BIN)/python -c 'import rnnfast; print(rnnfast.get_include())')/.."
	$(BIN)/cmake --build build/example
	$(BIN)/python examples/find_speech/check.py build/example/find_speech $(DATA)

fuzz: build
	$(BIN)/cmake -S tests/c_library/fuzz -B build/fuzz -G Ninja -DCMAKE_CXX_COMPILER=$(CLANG) \
	  -DCMAKE_PREFIX_PATH="$$($(BIN)/python $(SITE_PACKAGES))"
	$(BIN)/cmake --build build/fuzz
	PYTHONPATH=tests/helpers $(BIN)/python tests/c_library/fuzz/seeds.py build/fuzz/corpus
	cd build/fuzz && ASAN_OPTIONS=allocator_may_return_null=1 ./fuzz_load corpus \
	  -max_total_time=$(FUZZ_SECONDS) -timeout=30 -rss_limit_mb=8192 -print_final_stats=1

# clang-tidy ships no omp.h, so it borrows the compiler's.
lint: build .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	find bench csrc examples tests -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' | \
	  xargs $(BIN)/clang-format --dry-run --Werror
	bash .ci/check-kernel-symbols $(RELEASE)
	$(BIN)/python $(BIN)/run-clang-tidy.py -p $(RELEASE) -quiet -hide-progress \
	  -extra-arg=-Wno-error -extra-arg=-idirafter"$$($(CXX) -print-file-name=include)"

# Python is not built with AddressSanitizer: its runtime must load first, with the C++ library
# whose exceptions it intercepts. --capture=sys lets a report out of the dying process.
SANITIZED_PYTHON = \
  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
  RNNFAST_EMULATOR=$(SANITIZED)/cmake/emulator $(SANITIZED)/venv/bin/python
sanitized-build: $(SANITIZED)/extension
	$(call BUILD_EMULATOR,$(SANITIZED)/cmake)

sanitize: sanitized-build .venv/group-test
	@$(SANITIZED_PYTHON) -c 'import pathlib, rnnfast._core as core; \
	  assert b"__asan_init" in pathlib.Path(core.__file__).read_bytes(), f"not sanitized: {core}"'
	$(SANITIZED_PYTHON) $(PYTEST) --capture=sys -m 'not unsanitized' tests/base tests/gpu \
	  tests/c_library tests/layers tests/training tests/cluster/test_kmeans.py tests/cluster/test_kernel.py \
	  tests/cluster/test_searches.py $(ARGS)

# ThreadSanitizer cannot follow OpenMP, so this build uses the pool, and PyTorch gets one thread.
sanitize-threads: $(THREAD_SANITIZED)/extension .venv/group-test
	LD_PRELOAD="$$($(CXX) -print-file-name=libtsan.so)" TSAN_OPTIONS=halt_on_error=1 \
	  MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 RNNFAST_EXAMPLES=8 \
	  $(THREAD_SANITIZED)/venv/bin/python $(PYTEST) --capture=sys \
	  -m 'not unsanitized and not posix' @tests/threads.txt $(ARGS)

portable-wheel check-windows check-arm:
	.ci/cross/$@ $(ARGS)

MACOS := aarch64-macos.13.0 x86_64-macos.13.0
check-macos:
	.ci/cross/compile $(MACOS)

cross-compile:
	BUILD_TYPE=Debug .ci/cross/compile $(MACOS) x86_64-windows-gnu

# It installs nothing and needs no network, so it uses PYTHON's own packages instead of .venv.
gpu-check:
	PATH="$${PATH#*:}" PYTHON=$(PYTHON) bash .ci/check-gpu

clean:
	rm -rf .venv build dist .benchmarks .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find . -name __pycache__ -prune -exec rm -rf {} +

# Dependency groups came with pip 25.1.
.venv/ready:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or \
	  sys.exit("rnnfast needs Python 3.11 or later: name one with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) 'pip>=25.1'
	@touch $@

.venv/group-%: pyproject.toml .venv/ready
	$(BIN)/python $(INSTALL) --group $*
	@touch $@

# Its one further dependency sends telemetry.
.venv/openvino: .venv/ready
	$(BIN)/python $(INSTALL) --no-deps 'openvino>=2026'
	@touch $@

.venv/extension-editable-$(VARIANT): $(BUILD_INPUTS) .venv/group-build
	@rm -f .venv/extension-*
	@echo "Compiling the extension. The first build takes a minute or two."
	$(BIN)/python $(INSTALL) --no-build-isolation --editable . -Cbuild-dir=$(RELEASE) $(CMAKE_OPTIONS)
	@touch $@

.venv/extension-wheel-$(VARIANT): $(WHEEL)/$(VARIANT)
	@rm -f .venv/extension-*
	$(BIN)/python $(INSTALL) --force-reinstall --no-deps dist/*.whl
	$(BIN)/python $(INSTALL) dist/*.whl
	@touch $@

# The wheel is built from the sdist, which shows that the sdist is whole.
ifeq ($(wildcard dist/*.whl),)
.PHONY: $(WHEEL)/$(VARIANT)
endif
$(WHEEL)/$(VARIANT): $(BUILD_INPUTS) README.md $(shell find python ! -path '*__pycache__*') \
  .venv/group-wheel
	rm -rf dist $(WHEEL)
	$(BIN)/python -m build --no-isolation --sdist --outdir dist
	mkdir -p $(WHEEL)/source
	tar -xf dist/*.tar.gz -C $(WHEEL)/source --strip-components=1
	$(BIN)/python -m build --no-isolation --wheel --outdir $(WHEEL) $(WHEEL)/source \
	  -Cbuild-dir=$(CURDIR)/$(WHEEL)/cmake $(CMAKE_OPTIONS)
	$(BIN)/auditwheel repair --wheel-dir dist $(WHEEL)/*.whl
	@touch $@

# An environment of its own holds the sanitized extension, and borrows all else from .venv.
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
$(SANITIZED)/extension: OPTIONS := -Ccmake.define.RNNFAST_SANITIZE=ON -Ccmake.define.RNNFAST_TESTS=ON
$(THREAD_SANITIZED)/extension: OPTIONS := -Ccmake.define.RNNFAST_SANITIZE_THREADS=ON \
  -Ccmake.define.RNNFAST_OPENMP=OFF
$(SANITIZED)/extension $(THREAD_SANITIZED)/extension: $(BUILD_INPUTS) .venv/group-build
	$(BIN)/python -m venv --without-pip $(@D)/venv
	$(BIN)/python $(SITE_PACKAGES) > "$$($(@D)/venv/bin/python $(SITE_PACKAGES))/shared.pth"
	$(@D)/venv/bin/python $(INSTALL) --no-build-isolation --no-deps --editable . \
	  -Cbuild-dir=$(@D)/cmake -Cinstall.strip=false $(OPTIONS)
	@touch $@
