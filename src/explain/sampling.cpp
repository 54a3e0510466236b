#include <algorithm>

#include "explain/explanation.h"
#include "ir/access.h"
#include "ir/fragments.h"
#include "ir/printer.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::detail {
namespace {

using namespace ir;

class Sampler {
 public:
  Sampler(Explanation& explanation, const Arguments& arguments, simulator::Sample& sample)
      : accesses_(explanation.accesses),
        workload_(explanation.workload),
        threads_(explanation.compiled.threads),
        arguments_(arguments),
        sample_(sample) {
    const Function& tiles = explanation.compiled.tiles;
    walk(tiles.body, [&](const Op& op) {
      if (!is_access(op.code)) return;
      Access access(op);
      Code code = access.atomic ? Code::atomic : access.writes ? Code::store : Code::load;
      accesses_.push_back(summary_of(tiles, op, code, access.memory));
      accesses_.back().shape = tiles.shape(access.data);
      accesses_.back().by_tma = op.code == Code::copy_out;
    });
  }

  void run() {
    add_region(threads_.body);
    std::map<std::pair<int, bool>, double> moved;
    for (const AccessSummary& access : accesses_) {
      if (access.argument >= 0)
        moved[{access.argument, access.code == Code::store || access.code == Code::atomic}] += access.bytes;
    }
    for (auto [way, bytes] : moved) workload_.bytes += std::min(bytes, footprint(arguments_.values[way.first]));
  }

 private:
  static AccessSummary summary_of(const Function& function, const Op& op, Code code, Value memory) {
    AccessSummary summary{op.where, code, argument_number(function, memory).value_or(-1), function.type(memory).space,
                          function.dtype(memory)};
    summary.is_compilers = sharing_of(function, memory).value_or(Sharing::declared) != Sharing::declared;
    return summary;
  }

  static double footprint(const ArgumentValue& view) {
    double bytes = view.element_bytes;
    for (int axis = 0; axis < view.rank; ++axis)
      bytes *= view.strides[axis] != 0 ? static_cast<double>(view.sizes[axis]) : 1;
    return bytes;
  }

  /// The instructions that fill and read tiles in shared memory have no access number, so they are grouped by line and
  /// memory.
  AccessSummary& unnumbered(const Op& op, Code code, Value memory) {
    AccessSummary wanted = summary_of(threads_, op, code, memory);
    auto found = std::find_if(accesses_.begin(), accesses_.end(), [&](const AccessSummary& each) {
      return !each.shape && each.name() == wanted.name() && to_string(each.where) == to_string(op.where);
    });
    return found != accesses_.end() ? *found : accesses_.emplace_back(wanted);
  }

  void add_counts(AccessSummary& summary, const Op& op, int bytes, const simulator::Visits& visits) {
    summary.vector_bytes = std::max(summary.vector_bytes, bytes);
    if (!sample_.counts.contains(&op)) return;
    const simulator::AccessCounts& counts = sample_.counts.at(&op);
    summary.counts += counts;
    if (!summary.first_request) summary.first_request = sample_.first_requests.at(&op);
    double scale = visits.warps / visits.sampled;
    summary.requests += scale * static_cast<double>(counts.requests);
    summary.bytes += scale * static_cast<double>(counts.bytes);
    summary.sectors += scale * static_cast<double>(counts.sectors);
    summary.busiest_line = std::max(summary.busiest_line, sample_.busiest_line[&op]);
    summary.unused_bytes += scale * static_cast<double>(sample_.unused_bytes[&op]);
    summary.bank_conflicts += scale * static_cast<double>(counts.bank_conflicts);
  }

  void add_access(const Op& op, const simulator::Visits& visits) {
    Access access(op);
    bool is_global = threads_.type(access.memory).space == Space::global;
    Code tile_code = access.writes ? Code::store : Code::load;
    AccessSummary& summary = access.number != from_no_tile
                                 ? accesses_[access.number]
                                 : unnumbered(op, is_global ? Code::async_load : tile_code, access.memory);
    add_counts(summary, op, static_cast<int>(product(threads_.shape(access.data))) * size_of(summary.dtype), visits);
  }

  void add_tma_copy(const Op& op, Code code, Value tensor_map, double runs) {
    auto map = threads_.definition<TensorMap>(tensor_map);
    AccessSummary& summary = unnumbered(op, code, map.memory);
    summary.by_tma = true;
    summary.bytes += runs * static_cast<double>(product(map.box) * size_of(summary.dtype));
  }

  void add_cp_async(const Op& op, const simulator::Visits& visits) {
    auto copy = op.as<CpAsync>();
    add_counts(unnumbered(op, Code::async_load, copy.memory), op, copy.bytes, visits);
  }

  void add_operations(const Op& op, double threads) {
    auto count = static_cast<double>(product(threads_.shape(op.result())));
    if (is_elementwise(op.code)) {
      bool is_arithmetic = op.code != Code::cast && op.code != Code::bitcast && op.code != Code::select;
      if (is_arithmetic && is_float(threads_.dtype(op.result()))) workload_.float_operations += threads * count;
      return;
    }
    DType dtype = op.code == Code::mma ? threads_.dtype(op.as<Mma>().a) : op.as<Wgmma>().a_type;
    workload_.tensor_element_bytes = size_of(dtype);
    workload_.tensor_operations += 2 * threads * count * static_cast<double>(instruction_depth(dtype));
  }

  void add_load_waits(const Region& region, double warps) {
    auto load = std::ranges::find_if(region.ops, [&](const Op* op) {
      return op->code == Code::read && threads_.type(Access(*op).memory).space == Space::global;
    });
    if (load == region.ops.end()) return;
    if (warps > most_waits_) workload_.most_awaited = (*load)->where;
    most_waits_ = std::max(most_waits_, warps);
    workload_.load_waits += warps;
  }

  void add_region(const Region& region) {
    simulator::Visits visits = sample_.visits[&region];
    workload_.busiest_runs = std::max(workload_.busiest_runs, visits.threads);
    add_load_waits(region, visits.warps);
    for (const Op* op : region.ops) {
      for (const Region& inner : op->regions) add_region(inner);
      if (is_access(op->code)) add_access(*op, visits);
      if (op->code == Code::tma_load) add_tma_copy(*op, Code::async_load, op->as<TmaLoad>().map, visits.warps);
      // A `copy_out` is counted by its writes to shared memory, but a `send` has none.
      if (op->code == Code::tma_store && sharing_of(threads_, op->as<TmaStore>().buffer) == Sharing::ring)
        add_tma_copy(*op, op->as<TmaStore>().adds ? Code::atomic : Code::store, op->as<TmaStore>().map, visits.warps);
      if (op->code == Code::cp_async) add_cp_async(*op, visits);
      if (is_elementwise(op->code) || op->code == Code::mma || op->code == Code::wgmma)
        add_operations(*op, visits.threads);
    }
  }

  std::vector<AccessSummary>& accesses_;
  Workload& workload_;
  const Function& threads_;
  const Arguments& arguments_;
  simulator::Sample& sample_;
  double most_waits_ = 0;
};

}  // namespace

double AccessSummary::sector_efficiency() const {
  return counts.sectors == 0
             ? 1
             : static_cast<double>(counts.bytes) / static_cast<double>(simulator::sector_bytes * counts.sectors);
}

std::string AccessSummary::name() const {
  // Version 1 of the JSON calls a copy into shared memory a fetch.
  return cat(code == Code::async_load ? "fetch" : to_string(code), loads() ? " from " : " to ",
             argument < 0 ? cat(space, " memory") : cat("argument ", argument + 1));
}

std::string AccessSummary::tile() const {
  return shape && !shape->empty() ? describe(dtype, *shape) : to_string(dtype);
}

void measure_by_sample(Explanation& explanation, const Arguments& arguments, const simulator::ArgumentReader& read) {
  simulator::Sample sample =
      simulator::sample(explanation.compiled.threads, arguments, explanation.target.card.multiprocessors, read);
  Sampler(explanation, arguments, sample).run();
  explanation.spending = price_sample(explanation.compiled, sample);
  explanation.saw_data = read != nullptr;
}

}  // namespace tegula::detail
