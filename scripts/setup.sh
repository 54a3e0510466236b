#!/usr/bin/env bash
# Says what is missing for `build`, `test`, `sanitize` or `lint`, and installs it: programs and C++ libraries from the system's
# packages, and everything else into build/.
set -euo pipefail
cd "$(dirname "$0")/.."

compiler=${CXX:-c++}
missing=()

has_command() { command -v "$1" >/dev/null; }
has_header() { echo "#include <$1>" | "$compiler" -std=c++20 -E -xc++ - >/dev/null 2>&1; }

# Takes the package's names on Debian and on Fedora.
want() { if has_command apt-get; then missing+=("$1"); else missing+=("$2"); fi; }

install_missing() {
  ((${#missing[@]})) || return 0
  echo "Missing: ${missing[*]}. Installing from the system's packages."
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  if has_command apt-get; then
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
  elif has_command dnf; then
    "${as_root[@]}" dnf install -y "${missing[@]}"
  else
    echo "There is neither apt-get nor dnf here. Install them yourself, then run make again." >&2
    exit 1
  fi
  missing=()
}

pip_install() {
  if [[ ! -x build/venv/bin/pip ]]; then
    python3 -c 'import ensurepip, venv' 2>/dev/null || want python3-venv python3
    install_missing
    python3 -m venv build/venv
  fi
  build/venv/bin/pip install --quiet --no-compile --disable-pip-version-check "$@"
}

# Takes a module's name, then what to give pip if it cannot be found.
want_module() {
  build/venv/bin/python -c "import importlib.util as u; exit(not u.find_spec('$1'))" 2>/dev/null && return
  echo "Missing: ${*: -1}. Installing it into build/venv."
  pip_install "${@:2}"
}

# The same places as src/cuda/nvrtc_search.cpp.
has_nvrtc() {
  local folder
  for folder in "${CUDA_HOME:-}/lib64" "${CUDA_PATH:-}/lib64" /usr/local/cuda/lib64 build/nvrtc; do
    compgen -G "$folder/libnvrtc.so.1[23]" >/dev/null && return
  done
  [[ -n ${TEGULA_NVRTC:-} || $(PATH=$PATH:/sbin ldconfig -p) =~ libnvrtc\.so\.1[23] ]]
}

install_nvrtc() {
  # A driver runs only what an NVRTC of its own major version, or an earlier one, compiled.
  local wheel='nvidia-cuda-nvrtc==13.0.*'
  if has_command nvidia-smi && [[ $(nvidia-smi || true) == *'CUDA Version: 12'* ]]; then wheel=nvidia-cuda-nvrtc-cu12; fi
  echo "Missing: NVRTC. Installing NVIDIA's wheel into build/nvrtc."
  pip_install "$wheel"
  ln -sfn "$(dirname "$(find "$PWD/build/venv" -name 'libnvrtc.so.1[23]' -print -quit)")" build/nvrtc
}

case ${1:-} in
  build)
    if ! echo '#include <span>
std::span<int> s;' | "$compiler" -std=c++20 -fsyntax-only -xc++ - 2>/dev/null; then
      echo "Tegula needs a C++20 compiler (GCC 12 or Clang 14, or later), and '$compiler' is none. Set CXX to one." >&2
      exit 1
    fi
    has_command cmake || want cmake cmake
    has_command ninja || want ninja-build ninja-build
    has_header gtest/gtest.h || want libgtest-dev gtest-devel
    has_header CLI/CLI.hpp || want libcli11-dev cli11-devel
    install_missing
    has_nvrtc || install_nvrtc
    ;;
  test)
    want_module numpy numpy
    want_module pytest pytest
    want_module xdist pytest-xdist
    want_module nanobind nanobind
    want_module skimage scikit-image
    want_module tqdm tqdm
    want_module IPython ipython
    want_module playwright playwright
    has_command chromium || has_command chromium-browser || want chromium chromium
    want_module torch 'torch>=2.11'
    want_module expecttest expecttest
    want_module transformers 'transformers>=5.17'
    [[ -e $(build/venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] || want python3-dev python3-devel
    install_missing
    # For the pycute inside it, which needs none of its dependencies.
    want_module pycute --no-deps nvidia-cutlass==4.2.0.0
    ;;
  sanitize)
    has_command clang++ || want clang clang
    install_missing
    echo 'int main() {}' | clang++ -fsanitize=address -xc++ - -o /dev/null 2>/dev/null || want libclang-rt-dev compiler-rt
    install_missing
    ;;
  lint)
    has_command clang-format || want clang-format clang-tools-extra
    has_command clang-tidy || want clang-tidy clang-tools-extra
    install_missing
    want_module ruff ruff
    want_module mypy mypy
    ;;
  *)
    echo "usage: $0 build|test|sanitize|lint" >&2
    exit 2
    ;;
esac
