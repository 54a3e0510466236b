#!/usr/bin/env bash
# Shows that the random programs find faults: plants one at a time in a copy of the sources, and fails if one survives.
set -euo pipefail
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cd "$(dirname "$0")/.."
git ls-files -z | xargs -0 cp --parents -t "$copy"
cd "$copy"
cmake -B build -G Ninja -DCMAKE_CXX_FLAGS=-O0 >/dev/null

# Takes a file, a text in it, what to write instead, and any options for the random programs.
plant() {
  local before
  before=$(<"$1")
  [[ $before == *"$2"* ]] || { echo "$1 no longer holds: $2"; exit 2; }
  echo "${before/"$2"/"$3"}" >"$1"
  cmake --build build --target tegula_fuzz >/dev/null
  if build/bin/tegula_fuzz --devices sim --count 3000 --faults 1 --terse "${@:4}" >log 2>&1; then echo "$1: not found"; exit 1; fi
  echo "$1: $(head -1 log | cut -c1-150)"
  echo "$before" >"$1"
}

plant src/passes/memory/insert_barriers.cpp 'distribution != function_.distribution(second.data) ||' 'false ||'
plant src/passes/edges/resolve_edges.cpp 'reduce.combiner == Code::add;' 'reduce.combiner != Code::max;'
plant src/passes/lower/narrow_integers.cpp 'return allows(op.result()) && std::all_of' 'return allows(op.result()) || std::all_of'
plant src/passes/layouts/split_reductions.cpp 'Prefix::exclusive' 'Prefix::inclusive'
plant src/passes/lower/reduction.cpp 'builder_.select(has_bit, first, second)' 'first'
plant src/passes/lower/own_reduction.cpp 'select(b.is_real, select(a.is_real, both, b), a)' 'both'
plant src/passes/lower/tma_load.cpp 'builder_.both(lowering_.scalar(copy_.is_refill), is_worth_it)' 'is_worth_it'
plant src/ir/bounds.cpp 'is_upper ? type.shape[0] - 1 : 0' 'is_upper ? type.shape[0] - 2 : 0'
plant src/passes/schedule/await_dots.cpp $'return;\n    wait(0);' 'return;'
plant src/autodiff/rules.cpp 'case Code::tan: return 1 + z * z;' 'case Code::tan: return 1 - z * z;' --gradients
plant src/autodiff/sweep.cpp 'with_edges_of(cotangent, replay_.tile(value))' 'cotangent' --gradients
plant src/autodiff/scan_rule.cpp 'weights[{input, result}]' 'weights[{result, input}]' --gradients
