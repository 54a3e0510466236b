// The forward kernel, as it runs when it saves residuals.
#include <algorithm>

#include "autodiff/flat.h"
#include "autodiff/rescaled_sums.h"
#include "autodiff/residuals.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/views.h"

namespace tegula::autodiff {
namespace {

using namespace ir;
using Spacing = Residual::Spacing;

class Saver : public SoftmaxRewriter {
 public:
  Saver(const Saveable& kernel, const std::vector<int>& positions, bool keeps_results, const FunctionHeader& header)
      : SoftmaxRewriter(kernel.function), kernel_(kernel), positions_(positions), keeps_results_(keeps_results) {
    static_cast<FunctionHeader&>(output) = header;
  }

 private:
  /// Identical arguments are one.
  int position_of(int argument) const {
    const ArgumentTraits& traits = output.signature.arguments[positions_[argument]];
    return traits.kind == ArgumentTraits::Kind::tensor ? traits.same_as : positions_[argument];
  }

  void rewrite(const Op& op) override {
    if (is_parameter(op.code)) return rewrite_parameter(op);
    bool is_result = effect_of(op.code) == Effect::writes && argument_number(source, memory_of_access(source, op));
    if (!keeps_results_ && (is_result || op.code == Code::print)) return;
    if (op.code == Code::loop) {
      rewrite_loop(op);
    } else if (op.code == Code::branch) {
      rewrite_branch(op);
    } else {
      TraceRewriter::rewrite(op);
    }
    save_results(op);
  }

  void save_results(const Op& op) {
    Values results;
    for_each_saved(Residual::Kind::result, [&](const Residual& residual, int position) {
      auto place = std::ranges::find(op.results, residual.value) - op.results.begin();
      if (place == std::ssize(op.results)) return;
      if (results.empty()) results = results_to_save(op);
      save(position, {}, converted(results[place], residual.type.dtype));
    });
  }

  Values results_to_save(const Op& op) {
    Values results;
    // The gradient may compute with the elements past the edges.
    for (Value result : op.results) results.push_back(filled(mapped(result)));
    if (op.code != Code::loop) return results;
    for (const RescaledSums& softmax : find_rescaled_sums(source, op)) normalise(softmax, results);
    return results;
  }

  void rewrite_parameter(const Op& op) {
    OpData data = op;
    if (has_form<Argument>(op.code)) {
      data.edit<Argument>([&](Argument& form) { form.argument = position_of(form.argument); });
    } else {
      data.edit<ArgumentAxis>([&](ArgumentAxis& form) { form.argument = position_of(form.argument); });
    }
    map(op.result(), builder.intern(data, source.type(op.result())));
  }

  /// The gradient may load a saved scalar before it knows whether the loop ran, so that is saved on every path.
  void rewrite_branch(const Op& op) {
    map(op.results, builder.branch(mapped(op.as<Branch>().condition), [&](bool taken) {
      rewrite_ops(op.arm(taken));
      for (Residual::Kind kind : {Residual::Kind::result, Residual::Kind::count}) {
        for_each_saved(kind, [&](const Residual& residual, int position) {
          auto has_it = [&](const Op* other) { return encloses(*other, *residual.loop); };
          if (residual.type.shape.empty() && std::ranges::any_of(op.arm(!taken).ops, has_it))
            save(position, {}, builder.constant(residual.type.dtype, {}));
        });
      }
      return mapped(op.arm(taken).yields);
    }));
  }

  void rewrite_loop(const Op& op) {
    auto loop = mapped(op).as<Loop>();
    int count_position = -1;
    for_each_saved(Residual::Kind::count, [&](const Residual& residual, int position) {
      if (residual.loop == &op) count_position = position;
    });
    if (count_position >= 0) loop.initial.push_back(builder.integer(0));
    Values results = copy_loop(op, loop.initial, [&](Values counts) {
      for_each_saved(Residual::Kind::tape, [&](const Residual& tape, int position) {
        if (tape.loop == &op) save_in_tape(tape, position, loop);
      });
      for (Value& count : counts) count = builder.apply(Code::add, count, 1);
      return counts;
    });
    if (count_position >= 0) save(count_position, {}, results.back());
  }

  void save_in_tape(const Residual& tape, int position, const Loop& loop) {
    auto from_begin = [&](Value value) { return builder.apply(Code::subtract, {value, loop.begin}); };
    Value iteration = builder.apply(Code::divide, from_begin(mapped(index_of(*tape.loop))), loop.step);
    Value slot = iteration, has_slot = builder.truth(true);
    if (tape.spacing == Spacing::first) has_slot = builder.apply(Code::less, iteration, tape.slots);
    if (tape.spacing == Spacing::even) {
      int64_t period = loop.step * tape.slots;
      Value gap = builder.apply(Code::divide, builder.apply(Code::add, from_begin(loop.end), period - 1), period);
      slot = builder.apply(Code::divide, {iteration, gap});
      has_slot = builder.apply(Code::equal, {builder.multiply(slot, gap), iteration});
    }
    builder.when(has_slot, [&] { save(position, {slot}, filled(mapped(tape.value))); });
  }

  void save(int position, const Values& slot, Value tile) {
    Values indices = mapped(find_grid(source)->body().arguments);
    indices.insert(indices.end(), slot.begin(), slot.end());
    builder.append(StoreView{slot_in(position, indices, output.type(tile)), tile});
  }

  template <class Visit>
  void for_each_saved(Residual::Kind kind, const Visit& visit) const {
    for (size_t i = 0; i < kernel_.residuals.size(); ++i) {
      int position = positions_[kernel_.first_residual() + i];
      if (kernel_.residuals[i].kind == kind && position >= 0) visit(kernel_.residuals[i], position);
    }
  }

  const Saveable& kernel_;
  const std::vector<int>& positions_;
  bool keeps_results_;
};

}  // namespace

void Saveable::write(const std::vector<int>& positions, bool keeps_results) const {
  detail::Trace& trace = *detail::Trace::current();
  auto size_of = [&](int argument, int axis) { return trace.tensor_argument(positions[argument]).sizes[axis]; };
  for (const SizeGuard& guard : function.guards) {
    if (trace.constant_size(size_of(guard.argument, guard.axis)) != guard.size) fail_at(trace.where(), another_size);
  }
  for (const EqualityGuard& guard : function.equalities)
    trace.specialise_on_equality(size_of(guard.argument, guard.axis), size_of(guard.other_argument, guard.other_axis));
  for (const CapacityGuard& guard : function.capacities)
    trace.specialise_on_capacity(trace.tensor_argument(positions[guard.argument]).view.memory);
  trace.function.warnings = function.warnings;
  trace.function.is_derived = !keeps_results;
  trace.function = Saver(*this, positions, keeps_results, trace.function).run();
}

}  // namespace tegula::autodiff
