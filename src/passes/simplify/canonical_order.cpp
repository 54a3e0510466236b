#include "passes/simplify/canonical_order.h"

#include <algorithm>
#include <unordered_map>

namespace tegula::passes {
namespace {

using namespace ir;

/// Whether it stays where the author put it. The operations between two anchors are sorted.
bool is_anchor(const Op& op) { return effect_of(op.code) != Effect::none && effect_of(op.code) != Effect::reads; }

class Ordering {
 public:
  explicit Ordering(const Function& function) : function_(function) { rank_region(function.body); }

  void sort(Region& region) {
    std::erase_if(region.ops, [&](const Op* op) { return !ranks_.contains(op); });
    for (auto begin = region.ops.begin(); begin != region.ops.end();) {
      auto anchor = std::find_if(begin, region.ops.end(), [](const Op* op) { return is_anchor(*op); });
      std::sort(begin, anchor, [&](const Op* a, const Op* b) { return ranks_[a] < ranks_[b]; });
      if (anchor == region.ops.end()) break;
      for (Region& inner : (*anchor)->regions) sort(inner);
      begin = anchor + 1;
    }
  }

 private:
  void rank_region(const Region& region) {
    for (const Op* op : region.ops) {
      if (!is_anchor(*op)) continue;
      rank(op);
      for (const Region& inner : op->regions) rank_region(inner);
    }
    for (Value value : region.yields) rank(function_[value].definition);
  }

  /// Depth first, operands before their user. It keeps its own stack, since a trace can be one long chain.
  void rank(const Op* root) {
    std::vector<std::pair<const Op*, size_t>> stack{{root, 0}};
    while (!stack.empty()) {
      auto [op, next] = stack.back();
      if (op == nullptr || ranks_.contains(op)) {
        stack.pop_back();
      } else if (next < op->operands.size()) {
        ++stack.back().second;
        stack.emplace_back(function_[op->operands[next]].definition, 0);
      } else {
        ranks_.emplace(op, ranks_.size());
      }
    }
  }

  const Function& function_;
  std::unordered_map<const Op*, size_t> ranks_;
};

}  // namespace

void order_canonically(Function& function) { Ordering(function).sort(function.body); }

}  // namespace tegula::passes
