# A thin front to the CMake preset. scripts/setup.sh says what is missing, and installs it.
JOBS ?= $(shell nproc)
PYTHON := build/venv/bin/python
CPP_FILES = $(shell find bench examples fuzz include ops python reference src tests tool -name '*.cpp' -o -name '*.h' -o -name '*.c' -o -name '*.cu')

.PHONY: with-python all demo tutorial test fuzz sanitize lint format clean

all: build/build.ninja
	cmake --build --preset default -j $(JOBS) --target tegula_tool

demo: all
	cmake --build --preset default -j $(JOBS) --target example_demo
	build/bin/example_demo

tutorial: build/build.ninja
	cmake --build --preset default -j $(JOBS) --target example_tutorial
	build/bin/example_tutorial build/tutorial.html

with-python: build/build.ninja
	scripts/setup.sh test
	cmake --preset default -DTEGULA_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON)

test: with-python
	cmake --build --preset default -j $(JOBS)
	ctest --preset default -j $(JOBS)
	TEGULA_CACHE_DIR=$(CURDIR)/build/kernel-cache $(PYTHON) -m pytest -n $(JOBS)

PROGRAMS ?= 10000
SECONDS ?= 60
fuzz: build/address/build.ninja
	cmake --build --preset default -j $(JOBS) --target tegula_fuzz
	build/bin/tegula_fuzz --count $(PROGRAMS) --batch 100
	build/bin/tegula_fuzz --gradients --devices sim --count $$(($(PROGRAMS) / 2))
	TEGULA_CACHE_MB=0 TEGULA_CACHE_DIR=$(CURDIR)/build/no-cache build/bin/tegula_fuzz --count $$(($(PROGRAMS) / 20))
	cmake --build build/address -j $(JOBS) --target fuzz_layout fuzz_npy
	for parser in layout npy; do \
	  build/address/bin/fuzz_$$parser -dict=fuzz/parsers/$$parser.dict -max_total_time=$(SECONDS) -timeout=10 \
	    -artifact_prefix=build/ -verbosity=0 -print_funcs=0 -print_final_stats=1 || exit; \
	done

sanitize: build/address/build.ninja build/thread/build.ninja
	cmake --build build/address -j $(JOBS) --target tegula_tests
	ctest --test-dir build/address/tests -j $(JOBS) --output-on-failure -E '^example_'
	cmake --build build/thread -j $(JOBS) --target tegula_tests
	ctest --test-dir build/thread/tests -j $(JOBS) --output-on-failure -R 'Cache|Thread/|Tuning'

lint: with-python
	scripts/setup.sh lint
	@# A test includes the header that this writes.
	cmake --build --preset default -j $(JOBS) --target mock_kernels
	@clang-format --dry-run --Werror $(CPP_FILES)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	@# The examples' kernels are written as users write them, with tensors that have no annotations.
	$(PYTHON) -m mypy --allow-untyped-defs --allow-incomplete-defs examples
	@sed -n 's/^ *"file": "\(.*\)",\?$$/\1/p' build/compile_commands.json | grep -v /nanobind/ | xargs -d '\n' -n 1 -P $(JOBS) clang-tidy -p build --quiet
	clang-tidy --quiet examples/*/*.cpp bench/kernels/*.cpp  -- -std=c++20 -Iinclude

format:
	scripts/setup.sh lint
	@clang-format -i $(CPP_FILES)
	$(PYTHON) -m ruff format .

clean:
	rm -rf build

build/build.ninja:
	scripts/setup.sh build
	cmake --preset default $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)

build/%/build.ninja: | build/build.ninja
	scripts/setup.sh sanitize
	cmake --preset $* $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
