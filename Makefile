# Each target sets up what it needs in .venv. hmmc is installed there, not linked from src/, and
# is rebuilt when a source changes. ARGS goes to pytest or the benchmark: make test ARGS="-k fit".
PYTHON ?= python3
GCC ?= gcc
VENV ?= .venv
BIN := $(VENV)/bin
# ON builds kernels for this machine's instruction set only. OFF builds, and so tests, them all.
export HMMC_THIS_MACHINE ?= ON
# Folders count too, so that deleting a file is a change.
SOURCES := CMakeLists.txt pyproject.toml $(shell find cmake csrc src/hmmc -name __pycache__ -prune -o -print)

C_FILES := $(shell find csrc tests benchmarks examples -name '*.[ch]' -o -name '*.cpp')

# pip compiles no bytecode, which is slow. Python keeps that of the few modules it imports.
INSTALL := $(BIN)/pip install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE

STRICT := -Wall -Wextra -Werror
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -DHMMC_SMALL_CODE

.PHONY: demo test test-sanitized lint docs bench wheel clean
.PHONY: c-library test-c test-c-installed test-c-sanitized test-c-width-one test-c-arm64
.PHONY: test-c-eight-lanes fuzz-library fuzz-c fuzz-bytes

demo: $(VENV)/has-hmmc $(VENV)/group-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/has-hmmc $(VENV)/group-test
	$(BIN)/pytest -q -n auto --dist worksteal $(ARGS)

# The same tests, on an extension built by GCC with ASan and UBSan. Python itself is not, so the
# runtime is preloaded. ASan cannot live under the memory cap of test_oversized.py.
test-sanitized: $(VENV)/has-hmmc $(VENV)/group-test
	rm -rf build/sanitized
	CC="$(GCC)" CFLAGS="-O1 $(SANITIZE)" HMMC_CFLAGS="-O1 -g1" \
		$(INSTALL) --no-deps --target build/sanitized .
	LD_PRELOAD="$$($(GCC) -print-file-name=libasan.so) $$($(GCC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_fill_byte=255:max_malloc_fill_size=1000000 \
		PYTHONMALLOC=malloc PYTHONPATH=$(CURDIR)/build/sanitized \
		$(BIN)/pytest -q --capture=sys --ignore tests/test_oversized.py $(ARGS)

lint: $(VENV)/has-hmmc $(VENV)/group-test $(VENV)/group-lint $(VENV)/group-typing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=$(VENV)/typing $(BIN)/mypy
	$(BIN)/clang-format --dry-run -Werror $(C_FILES)

# The manual, in site/. It runs the gallery's examples, and fails on a broken link.
docs: $(VENV)/has-hmmc $(VENV)/group-docs
	$(BIN)/python -m manual

bench: $(VENV)/has-hmmc $(VENV)/group-bench $(VENV)/group-dynamax
	$(BIN)/python benchmarks/dense.py $(ARGS)

# Builds the sdist, then the wheel from that.
wheel: $(VENV)/group-wheel
	HMMC_THIS_MACHINE=OFF $(BIN)/python -m build

# The C library, which needs CMake. docs/c.md says what else each of its tests needs.
PREFIX ?= $(CURDIR)/build/c/installed
TEST_PREFIX := $(CURDIR)/build/c/test-prefix
# Otherwise Clang 14's ASan misaligns the AVX-512 vectors that it passes on the stack.
STATIC_FRAMES := -mllvm -asan-stack-dynamic-alloca=0
EIGHT_LANES := -include $(CURDIR)/tests/c/eight_lanes.h -mno-avx512f -Wno-psabi

c-library:
	tests/c/build release -DHMMC_CFLAGS="$(STRICT)" -DCMAKE_INSTALL_LIBDIR=lib
	cmake --install build/c/release --prefix $(PREFIX)

test-c: test-c-eight-lanes test-c-installed test-c-sanitized test-c-width-one test-c-arm64

test-c-eight-lanes:
	tests/c/build eight-lanes -DHMMC_ONLY_ISA=avx512 -DCMAKE_INSTALL_LIBDIR=lib \
		-DHMMC_CFLAGS="$(STRICT) -O2 -DHMMC_SMALL_CODE $(EIGHT_LANES)"

# Any build will do to test the packaging, and the release build takes minutes.
test-c-installed: test-c-eight-lanes $(VENV)/has-hmmc $(VENV)/group-test
	cmake --install build/c/eight-lanes --prefix $(TEST_PREFIX)
	cmake -S tests/c/consumer -B build/c/consumer -DCMAKE_PREFIX_PATH=$(TEST_PREFIX)
	cmake --build build/c/consumer
	ctest --test-dir build/c/consumer --output-on-failure
	PKG_CONFIG_PATH=$(TEST_PREFIX)/lib/pkgconfig $(BIN)/pytest -q tests/c/test_*.py

test-c-sanitized:
	CC=clang tests/c/build sanitized -DCMAKE_C_FLAGS="$(SANITIZE)" \
		-DHMMC_CFLAGS="$(STRICT) -O1 $(STATIC_FRAMES)"

test-c-width-one:
	CC=gcc tests/c/build width-one -DHMMC_WIDTH_ONE=ON -DCMAKE_C_FLAGS="$(SANITIZE)" \
		-DHMMC_CFLAGS="$(STRICT) -Wpedantic -Og"

test-c-arm64:
	tests/c/build arm64 -DCMAKE_TOOLCHAIN_FILE=cmake/arm64-qemu.cmake -DHMMC_CFLAGS="$(STRICT)"

fuzz-library:
	CC=clang tests/c/build fuzz -DCMAKE_C_FLAGS="$(SANITIZE) -fsanitize=fuzzer-no-link" \
		-DHMMC_CFLAGS="-O1 $(STATIC_FRAMES)"

fuzz-c: fuzz-library
	clang -O1 $(SANITIZE) -fsanitize=fuzzer -Icsrc/include tests/fuzz/api.c tests/c/oracle.c \
		build/c/fuzz/libhmmc.a -o build/c/fuzz/api
	cd build/c/fuzz && mkdir -p corpus && ./api corpus -max_total_time=60 -len_control=0 $(ARGS)

fuzz-bytes: fuzz-library $(VENV)/has-hmmc $(VENV)/group-test
	clang -O1 $(SANITIZE) -fsanitize=fuzzer -Icsrc -Icsrc/include tests/fuzz/bytes.c \
		build/c/fuzz/libhmmc.a -o build/c/fuzz/bytes
	mkdir -p build/c/fuzz/seeds && $(BIN)/python tests/fuzz/seeds.py build/c/fuzz/seeds
	cd build/c/fuzz && ./bytes seeds -max_total_time=60 -malloc_limit_mb=256 -rss_limit_mb=1024 $(ARGS)

clean:
	rm -rf $(VENV) build dist site

$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/group-%: pyproject.toml $(VENV)/has-pip
	$(INSTALL) --group $*
	@touch $@

$(VENV)/group-dynamax: INSTALL += --no-deps
$(VENV)/group-typing: INSTALL += --upgrade --target $(VENV)/typing

$(VENV)/has-hmmc: $(SOURCES) $(VENV)/group-build
	PATH="$(abspath $(BIN)):$$PATH" $(INSTALL) --no-build-isolation -Cbuild-dir=build/python .
	@touch $@

include tests/platforms/targets.mk
