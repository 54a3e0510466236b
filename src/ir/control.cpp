#include "ir/control.h"

#include <algorithm>

namespace tegula::ir {
namespace {

Op* find_grid_in(const Region& region) {
  for (Op* op : region.ops) {
    if (op->code == Code::grid) return op;
    for (const Region& inner : op->regions) {
      if (Op* grid = find_grid_in(inner)) return grid;
    }
  }
  return nullptr;
}

}  // namespace

Op* find_grid(const Function& function) { return find_grid_in(function.body); }

Grid grid_options(const Function& function) {
  const Op* grid = find_grid(function);
  return grid != nullptr ? grid->as<Grid>() : Grid{};
}

const Region& block_region(const Function& function) {
  const Op* grid = find_grid(function);
  return grid != nullptr ? grid->body() : function.body;
}

bool has_heavy_work(const Region& region) {
  auto has_several_tiles = [](const Op* scan) { return scan->as<Scan>().tiles.size() > 1; };
  return !find_all(region, Code::dot).empty() || std::ranges::any_of(find_all(region, Code::scan), has_several_tiles);
}

bool pipelines_loads(const Function& function) {
  return !find_all(function.body, Code::dot).empty() || grid_options(function).stages > 0 ||
         std::ranges::any_of(find_all(function.body, Code::loop),
                             [](const Op* loop) { return has_heavy_work(loop->body()); });
}

bool has_own_rings(const Function& function) { return !find_all(function.body, Code::declare_ring).empty(); }

std::set<const Op*> thread_level_ops(const Function& function) {
  std::set<const Op*> ops;
  for (const Op* threads : find_all(function.body, Code::threads))
    walk(threads->body(), [&](const Op& inner) { ops.insert(&inner); });
  return ops;
}

std::map<const Op*, const Op*> find_owners(const Function& function) {
  std::map<const Op*, const Op*> owners;
  walk(function.body, [&](const Op& owner) {
    for (const Region& region : owner.regions) {
      for (const Op* op : region.ops) owners[op] = &owner;
    }
  });
  return owners;
}

Values carried_arguments(const Op& loop) { return {loop.body().arguments.begin() + 1, loop.body().arguments.end()}; }

std::vector<Carried> carried_by(const Op& loop) {
  Values initial = loop.as<Loop>().initial, arguments = carried_arguments(loop);
  std::vector<Carried> carried;
  carried.reserve(initial.size());
  for (size_t i = 0; i < initial.size(); ++i)
    carried.push_back({initial[i], arguments[i], loop.body().yields[i], loop.results[i]});
  return carried;
}

std::set<Value> variants_of(const Op& loop) {
  std::set<Value> variants(loop.body().arguments.begin(), loop.body().arguments.end());
  walk(loop.body(), [&](const Op& op) {
    for (const Region& region : op.regions) variants.insert(region.arguments.begin(), region.arguments.end());
    if (effect_of(op.code) != Effect::none ||
        std::ranges::any_of(op.operands, [&](Value each) { return variants.contains(each); }))
      variants.insert(op.results.begin(), op.results.end());
  });
  return variants;
}

bool is_ragged(const Function& function, const Op& loop) {
  std::set<Value> seen;
  Values pending{loop.as<Loop>().begin, loop.as<Loop>().end};
  while (!pending.empty()) {
    const Op* op = seen.insert(pending.back()).second ? function[pending.back()].definition : nullptr;
    pending.pop_back();
    if (op != nullptr && (op->code == Code::load || op->code == Code::read)) return true;
    if (op != nullptr) pending.insert(pending.end(), op->operands.begin(), op->operands.end());
  }
  return false;
}

Value stop_condition(const Op& loop) {
  for (const Op* op : loop.body().ops) {
    if (op->code == Code::last_iteration) return op->as<LastIteration>().condition;
  }
  return {};
}

}  // namespace tegula::ir
