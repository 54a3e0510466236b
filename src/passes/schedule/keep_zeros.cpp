#include "passes/schedule/keep_zeros.h"

#include "ir/builder.h"
#include "ir/control.h"
#include "ir/tma.h"

namespace tegula::passes {
namespace {

using namespace ir;

class ZeroKeeper {
 public:
  explicit ZeroKeeper(Function& function) : function_(function), owners_(find_owners(function)) {
    for (const Op* produce : find_all(function.body, Code::produce)) ++producer_counts_[produce->as<Produce>().ring];
    for (const Op* loop : find_all(function.body, Code::loop)) variants_[loop] = variants_of(*loop);
  }

  void run() {
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::copy_in && op.as<CopyIn>().tma) mark(builder, op);
      builder.keep(op);
    });
  }

 private:
  /// The innermost operation of this kind around `op`, or null.
  const Op* enclosing(const Op& op, Code code) const {
    auto owner = owners_.find(&op);
    if (owner == owners_.end()) return nullptr;
    return owner->second->code == code ? owner->second : enclosing(*owner->second, code);
  }

  /// An axis along which the window stays in place during the loop, and may reach past the tensor's end. The outer one
  /// is preferred.
  std::optional<int> fixed_axis_of(const TmaWindow& window, const Op& loop) const {
    for (int64_t axis : {window.order[1], window.order[0]}) {
      Value origin = window.origins[axis];
      bool is_inside = function_.range(origin).max <= function_.range(window.sizes[axis]).min - window.extents[axis];
      if (!variants_.at(&loop).contains(origin) && !is_inside) return axis;
    }
    return std::nullopt;
  }

  /// Why a stage may not hold the zeros that this `produce` left in it a lap earlier. Null if it does.
  const char* hindrance(const Op& produce, const Op& loop, const TmaWindow& window) const {
    if (!is_matrix(window)) return "its window has more than two axes";
    if (owners_.at(&produce) != &loop) return "it stands under a condition";
    if (producer_counts_.at(produce.as<Produce>().ring) > 1) return "other loads fill the same stages";
    return nullptr;
  }

  void mark(Builder& builder, Op& copy) {
    const Op *produce = enclosing(copy, Code::produce), *loop = enclosing(copy, Code::loop);
    if (produce == nullptr || loop == nullptr) return;
    auto window = function_.definition<TmaWindow>(copy.as<CopyIn>().tma);
    std::optional<int> axis = fixed_axis_of(window, *loop);
    if (!axis) return;
    if (const char* why = hindrance(*produce, *loop, window)) {
      return function_.remark(copy.where, "where this load reaches past its tensor's end, TMA writes the zeros again ",
                              "in each iteration, which is slower than loading, because ", why);
    }
    int64_t stages = function_.definition<RingOfStages>(produce->as<Produce>().ring).stages;
    Value second_lap = builder.apply(Code::add, loop->as<Loop>().begin, loop->as<Loop>().step * stages);
    Value is_refill = builder.apply(Code::less_equal, {second_lap, index_of(*loop)});
    copy.edit<CopyIn>([&](CopyIn& form) {
      form.is_refill = is_refill;
      form.fixed_axis = *axis;
    });
  }

  Function& function_;
  std::map<const Op*, const Op*> owners_;
  /// For each ring, how many `produce`s fill it.
  std::map<Value, int> producer_counts_;
  /// By loop. They are found beforehand, since a loop's body is incomplete while it is being edited.
  std::map<const Op*, std::set<Value>> variants_;
};

}  // namespace

void keep_zeros(Function& function) {
  if (!find_all(function.body, Code::produce).empty()) ZeroKeeper(function).run();
}

}  // namespace tegula::passes
