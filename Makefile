# Every target sets up what it needs, in .venv and build. See docs/development.md.
PYTHON ?= python3
WERROR ?= OFF
WITH_CUDA ?= OFF

# Taken as typed and handed over in the environment, so that neither make nor the shell reads it.
override TEXT := $(value TEXT)
export TEXT
export PATH := $(CURDIR)/.venv/bin:$(PATH)

BIN := .venv/bin
RELEASE := build/release
SANITIZED := build/sanitized
INSTALL := -m pip install --quiet --disable-pip-version-check
# Folders are listed too: removing a source changes its folder's date.
BUILD_INPUTS := CMakeLists.txt pyproject.toml $(shell find csrc)
EXTENSION := .venv/extension-werror-$(WERROR)-cuda-$(WITH_CUDA)
# The GPU emulator switches stacks in assembly that is written for Linux.
BUILD_EMULATOR = test "$$(uname)" != Linux || $(BIN)/cmake --build $(1) --target emulator

.PHONY: build demo emulator test bench wheel example lint sanitize gpu-check clean
.NOTPARALLEL:

build: $(EXTENSION)

demo: build
	@$(BIN)/rnnfast demo $${TEXT:+-- "$$TEXT"}

emulator: build
	$(call BUILD_EMULATOR,$(RELEASE))

test: emulator .venv/group-test
	$(BIN)/python -m pytest $(ARGS)

bench: build .venv/group-bench
	$(BIN)/python bench/report.py $(ARGS)

# The wheel is built from the sdist, which shows that the sdist is whole.
wheel: .venv/group-wheel
	rm -rf dist build/wheel
	$(BIN)/python -m build --outdir build/wheel
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist

example: build
	$(BIN)/cmake -S examples/stream_gru -B build/example -G Ninja -DCMAKE_BUILD_TYPE=Release
	$(BIN)/cmake --build build/example
	$(BIN)/python examples/stream_gru/check.py build/example/stream_gru

# clang-tidy ships no omp.h, so it borrows the compiler's.
lint: build .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	find csrc examples tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' | \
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
sanitize: $(SANITIZED)/extension .venv/group-test
	$(call BUILD_EMULATOR,$(SANITIZED)/cmake)
	@$(SANITIZED_PYTHON) -c 'import pathlib, rnnfast._core as core; \
	  assert b"__asan_init" in pathlib.Path(core.__file__).read_bytes(), f"not sanitized: {core}"'
	$(SANITIZED_PYTHON) -m pytest --capture=sys -m 'not unsanitized' tests/gpu \
	  tests/layers tests/training tests/cluster/test_kmeans.py tests/cluster/test_kernel.py $(ARGS)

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

$(EXTENSION): $(BUILD_INPUTS) .venv/group-build
	@rm -f .venv/extension-*
	@echo "Compiling the extension. The first build takes a minute or two."
	$(BIN)/python $(INSTALL) --no-build-isolation --editable . \
	  -Cbuild-dir=$(RELEASE) -Ccmake.define.RNNFAST_WERROR=$(WERROR) \
	  -Ccmake.define.RNNFAST_CUDA=$(WITH_CUDA) -Ccmake.define.RNNFAST_EMULATOR=ON
	@touch $@

# An environment of its own holds the sanitized extension, and borrows all else from .venv.
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
$(SANITIZED)/extension: $(BUILD_INPUTS) .venv/group-build
	$(BIN)/python -m venv --without-pip $(SANITIZED)/venv
	$(BIN)/python $(SITE_PACKAGES) > "$$($(SANITIZED)/venv/bin/python $(SITE_PACKAGES))/shared.pth"
	$(SANITIZED)/venv/bin/python $(INSTALL) --no-build-isolation --editable . \
	  -Cbuild-dir=$(SANITIZED)/cmake -Ccmake.define.RNNFAST_SANITIZE=ON -Cinstall.strip=false \
	  -Ccmake.define.RNNFAST_EMULATOR=ON
	@touch $@
