# Other platforms, tested from Debian on x86-64. These are slow, so .ci/run leaves them out.
.PHONY: test-free-threaded test-arm64 test-c-musl test-c-windows compile-c-macos

PLATFORMS := $(CURDIR)/build/platforms
TOOLS := $(CURDIR)/tests/platforms
WHEEL_TESTS := -m pytest -q -p skip_missing --ignore tests/test_docs.py
IN_VENV := PATH="$(abspath $(BIN)):$$PATH"
CMAKE_OPTIONS := -DHMMC_CFLAGS="$(STRICT) $(HMMC_CFLAGS)" $(ARGS)

FREE_PYTHON ?= python3.15t
FREE := $(PLATFORMS)/free-threaded

test-free-threaded:
	$(FREE_PYTHON) -c 'import sys; assert not sys._is_gil_enabled(), "FREE_PYTHON has a GIL"'
	$(MAKE) VENV=$(FREE) PYTHON=$(FREE_PYTHON) $(FREE)/group-build $(FREE)/group-wheel-test
	PATH="$(FREE)/bin:$$PATH" pip install -q --no-compile --no-build-isolation \
		-Cbuild-dir=$(FREE)/build .
	$(FREE)/bin/python $(WHEEL_TESTS) tests/test_threads*.py --rounds 10
	$(FREE)/bin/python $(WHEEL_TESTS) $(ARGS)

# This machine's Python cross-builds the wheel, since an emulated one is too slow.
ARM := $(PLATFORMS)/arm64
INSTALL_ARM := $(INSTALL) --upgrade --target $(ARM)/packages --only-binary :all: --abi cp315 \
	--platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --platform linux_aarch64

test-arm64: $(ARM)/has-hmmc
	PYTHONPATH=$(ARM)/packages $(ARM)/bin/python3 $(WHEEL_TESTS) $(ARGS)

$(ARM)/has-python:
	$(TOOLS)/need-packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	$(TOOLS)/unpack-arm64-python $(ARM)
	@touch $@

$(ARM)/has-packages: pyproject.toml $(VENV)/has-pip
	$(INSTALL_ARM) --group wheel-test numpy scipy tqdm
	@touch $@

$(ARM)/has-hmmc: $(SOURCES) $(ARM)/has-python $(ARM)/has-packages $(VENV)/group-build
	rm -rf $(ARM)/dist
	$(IN_VENV) _PYTHON_HOST_PLATFORM=linux-aarch64 \
		SETUPTOOLS_EXT_SUFFIX=.cpython-315-aarch64-linux-gnu.so \
		pip wheel -q --no-deps --no-build-isolation -w $(ARM)/dist -Cbuild-dir=$(ARM)/build \
		-Ccmake.toolchain-file=$(CURDIR)/cmake/arm64-qemu.cmake \
		-Ccmake.define.Python_INCLUDE_DIR=$(ARM)/usr/include/python3.15 .
	$(INSTALL_ARM) --no-deps $(ARM)/dist/*.whl
	@touch $@

# musl gives a new thread a stack of 128 KiB, so the tests get no more.
test-c-musl: $(VENV)/group-build
	$(TOOLS)/need-packages musl-tools
	$(IN_VENV) CC=musl-gcc tests/c/build musl \
		-DCMAKE_TEST_LAUNCHER="prlimit;--stack=131072" $(CMAKE_OPTIONS)

test-c-windows: export WINEPREFIX := $(PLATFORMS)/wine
test-c-windows: export WINEDEBUG := -all
test-c-windows:
	$(TOOLS)/need-packages clang cmake gcc-mingw-w64-x86-64-win32 wine wine64
	mkdir -p $(WINEPREFIX)
	wineboot --init
	tests/c/build windows -DCMAKE_TOOLCHAIN_FILE=$(TOOLS)/windows-wine.cmake $(CMAKE_OPTIONS)

compile-c-macos: $(PLATFORMS)/macos-x86_64 $(PLATFORMS)/macos-aarch64

$(PLATFORMS)/macos-%: $(VENV)/has-zig $(VENV)/group-build $(SOURCES)
	$(IN_VENV) CC="python-zig cc -target $*-macos" cmake -S . -B $@ --log-level=WARNING \
		-DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_INSTALL_NAME_TOOL=true -DCMAKE_RULE_MESSAGES=OFF \
		-DCMAKE_LINK_DEPENDS_USE_LINKER=OFF $(CMAKE_OPTIONS)
	MAKEFLAGS=-s $(BIN)/cmake --build $@ --target hmmc_shared --parallel $${JOBS:-$$(nproc)}
	@touch $@

$(VENV)/has-zig: $(VENV)/has-pip
	$(INSTALL) ziglang
	@touch $@
