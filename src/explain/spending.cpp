#include "explain/spending.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "passes/analysis/families.h"
#include "support/numbers.h"

namespace tegula::detail {
namespace {

using namespace ir;
using passes::Cost;

/// For each line of tile arithmetic: the share of it that threads spend on elements which other threads hold too.
std::map<std::string, double> shares_of_copies(const Function& tiles) {
  std::set<const Op*> per_thread;
  for (const Op* op : thread_level_ops(tiles)) per_thread.insert(op);
  std::map<std::string, std::pair<double, double>> needed_and_done;
  walk(tiles.body, [&](const Op& op) {
    if (!is_elementwise(op.code) || per_thread.contains(&op) || !is_float(tiles.dtype(op.operands.back()))) return;
    const std::optional<Distribution>& layout = tiles[op.result()].distribution;
    double cycles = passes::arithmetic_cost(tiles, op).cycles();
    auto& [needed, done] = needed_and_done[to_string(op.where)];
    needed += cycles * static_cast<double>(product(tiles.shape(op.result())));
    done += cycles * (layout ? layout->registers() : 1) * tiles.threads() * tiles.schedule.blocks;
  });
  std::map<std::string, double> shares;
  for (const auto& [line, cycles] : needed_and_done)
    shares[line] = cycles.second > cycles.first ? 1 - cycles.first / cycles.second : 0;
  return shares;
}

class Pricer {
 public:
  Pricer(const passes::Compiled& compiled, const simulator::Sample& sample)
      : threads_(compiled.threads), sample_(sample), copies_(shares_of_copies(compiled.tiles)) {}

  std::vector<Spending> run() {
    price_region(threads_.body, {});
    return std::move(spending_);
  }

 private:
  /// The share of lanes that are at work, and the loop or branch that has lost most of the others.
  struct Activity {
    double share = 1, greatest_loss = 0;
    SourceLine where = SourceLine();
  };

  void add(SourceLine where, Purpose purpose, const Cost& cost) {
    auto [found, is_new] = positions_.try_emplace({to_string(where), purpose}, spending_.size());
    if (is_new) spending_.push_back({where, purpose, {}});
    spending_[found->second].cost += cost;
  }

  void spend(const Op& op, Purpose purpose, const Cost& cost, const Activity& activity) {
    // An access takes as long as the addresses of its active lanes need, however many those are.
    double active = purpose == Purpose::access ? 1 : activity.share;
    if (active < 1) add(activity.where, Purpose::idle_lanes, cost * (1 - active));
    double copies = purpose == Purpose::arithmetic ? copies_[to_string(op.where)] : 0;
    if (copies > 0) add(op.where, Purpose::copies, cost * (active * copies));
    add(op.where, purpose, cost * (active * (1 - copies)));
  }

  void price_elementwise(const Op& op, double warps, const Activity& activity) {
    Cost cost = passes::arithmetic_cost(threads_, op) * warps;
    if (!is_float(threads_.dtype(op.operands.back())) && !is_float(threads_.dtype(op.result())))
      return spend(op, Purpose::integers, cost, activity);
    Cost fast = passes::fast_arithmetic_cost(threads_, op) * warps;
    spend(op, Purpose::arithmetic, fast, activity);
    if (fast.issue < cost.issue) spend(op, Purpose::precision, cost + fast * -1, activity);
  }

  void price_access(const Op& op, const simulator::Visits& visits, const Activity& activity) {
    Cost cost = passes::plain_instruction * visits.warps;
    if (auto counts = sample_.counts.find(&op); counts != sample_.counts.end())
      cost.load_store = static_cast<double>(counts->second.passes) * visits.warps / visits.sampled;
    std::optional<Sharing> sharing = sharing_of(threads_, Access(op).memory);
    bool is_exchange = sharing == Sharing::scratch || sharing == Sharing::replicated || sharing == Sharing::st_async;
    spend(op, is_exchange ? Purpose::exchange : Purpose::access, cost, activity);
  }

  void price_region(const Region& region, Activity activity, const Op* owner = nullptr) {
    auto found = sample_.visits.find(&region);
    if (found == sample_.visits.end() || found->second.warps == 0) return;
    const simulator::Visits& visits = found->second;
    double share = visits.threads / (visits.warps * warp_size), loss = activity.share - share;
    if (owner != nullptr && loss > activity.greatest_loss) activity = {share, loss, owner->where};
    activity.share = activity.greatest_loss > 0 ? share : 1;
    if (owner != nullptr) spend(*owner, Purpose::integers, passes::plain_instruction * visits.warps, activity);
    for (const Op* op : region.ops) {
      for (const Region& inner : op->regions) price_region(inner, activity, op);
      if (is_elementwise(op->code)) price_elementwise(*op, visits.warps, activity);
      if (is_access(op->code)) price_access(*op, visits, activity);
      if (op->code == Code::shuffle)
        spend(*op, Purpose::exchange, passes::shuffle_instruction * visits.warps, activity);
      if (op->code == Code::barrier)
        spend(*op, Purpose::exchange, passes::barrier_instruction * visits.warps, activity);
    }
  }

  const Function& threads_;
  const simulator::Sample& sample_;
  std::map<std::string, double> copies_;
  std::vector<Spending> spending_;
  std::map<std::pair<std::string, Purpose>, size_t> positions_;
};

}  // namespace

std::vector<Spending> price_sample(const passes::Compiled& compiled, const simulator::Sample& sample) {
  return Pricer(compiled, sample).run();
}

}  // namespace tegula::detail
