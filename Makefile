# A thin front to the CMake preset. scripts/setup.sh says what is missing, and installs it.
JOBS ?= $(shell nproc)
PYTHON := build/venv/bin/python
CPP_FILES = $(shell find bench examples include ops reference src tests tool -name '*.cpp' -o -name '*.h')

.PHONY: all demo test lint format clean

all: build/build.ninja
	cmake --build --preset default -j $(JOBS) --target tegula_tool

demo: all
	cmake --build --preset default -j $(JOBS) --target example_demo
	build/bin/example_demo

test: build/build.ninja
	scripts/setup.sh test
	cmake --build --preset default -j $(JOBS)
	ctest --preset default -j $(JOBS)
	TEGULA_CACHE_DIR=$(CURDIR)/build/kernel-cache $(PYTHON) -m pytest

lint: build/build.ninja
	scripts/setup.sh lint
	@clang-format --dry-run --Werror $(CPP_FILES)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	@printf '%s\n' $(filter %.cpp,$(CPP_FILES)) | xargs -n 1 -P $(JOBS) clang-tidy -p build --quiet

format:
	scripts/setup.sh lint
	@clang-format -i $(CPP_FILES)
	$(PYTHON) -m ruff format .

clean:
	rm -rf build

build/build.ninja:
	scripts/setup.sh build
	cmake --preset default $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
