// The forward kernel, as it is differentiated: with loads of its residuals, and its online softmaxes as plain sums.
#include <algorithm>

#include "autodiff/rescaled_sums.h"
#include "autodiff/residuals.h"
#include "ir/control.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

class Reader : public SoftmaxRewriter {
 public:
  explicit Reader(const Saveable& kernel) : SoftmaxRewriter(kernel.function), kernel_(kernel) {
    for (const Residual& residual : kernel.residuals)
      add_argument(output.signature, residual.type.dtype, residual.sizes.size() + residual.type.shape.size());
  }

 private:
  void rewrite(const Op& op) override {
    if (frozen_rescales_.contains(&op)) return map(op.result(), mapped(op.as<Rescale>().sum));
    if (op.results.size() == 1 && frozen_shifts_.contains(op.result()))
      return map(op.result(), frozen_shifts_.at(op.result()));
    if (op.code == Code::loop && !is_online_) {
      std::vector<RescaledSums> softmaxes = find_rescaled_sums(source, op);
      // A loop around this one may carry it too.
      std::erase_if(softmaxes, [&](const RescaledSums& each) { return frozen_rescales_.contains(each.rescales[0]); });
      if (!softmaxes.empty()) return rewrite_softmaxes(op, softmaxes);
    }
    if (op.code == Code::loop) {
      copy_with_marks(op, mapped(op.as<Loop>().initial));
    } else {
      TraceRewriter::rewrite(op);
    }
    for (Value result : op.results) {
      if (Value saved = load_saved(result)) map(result, standing_for(saved, mapped(result)));
    }
  }

  /// A store at the top of the body marks each tape, and the count.
  void copy_with_marks(const Op& loop, const Values& initial) {
    copy_loop(loop, initial, [&](const Values& /*further*/) {
      for (Value argument : loop.body().arguments) {
        if (Value view = view_of(argument)) builder.append(StoreView{view, mapped(argument)});
      }
      return Values{};
    });
  }

  /// Null unless the value is a residual.
  Value view_of(Value value) {
    auto residual = std::ranges::find(kernel_.residuals, value, &Residual::value);
    if (residual == kernel_.residuals.end()) return {};
    Values indices = mapped(find_grid(source)->body().arguments);
    if (residual->kind == Residual::Kind::tape) indices.push_back(builder.integer(0));
    return slot_in(kernel_.first_residual() + static_cast<int>(residual - kernel_.residuals.begin()), indices,
                   residual->type);
  }

  Value load_saved(Value value) {
    Value view = view_of(value);
    return view ? converted(builder.define(LoadView{view}, {output.dtype(view), source.shape(value)}),
                            source.dtype(value))
                : view;
  }

  /// The elements of `known`, with the edges and the gradient of `computed`.
  Value standing_for(Value known, Value computed) {
    Type type = output.type(known);
    Value tile = builder.define(WithEdges{known, computed}, type);
    return builder.define(StandIn{tile, computed}, type);
  }

  /// The loop runs once for its values, unless they are saved, and once more for its gradient.
  void rewrite_softmaxes(const Op& loop, const std::vector<RescaledSums>& softmaxes) {
    Values initial = mapped(loop.as<Loop>().initial), finals;
    is_online_ = true;
    copy_with_marks(loop, initial);
    is_online_ = false;
    for (Value result : loop.results) {
      Value saved = load_saved(result);
      finals.push_back(saved ? saved : builder.define(StandIn{filled(mapped(result))}, source.type(result)));
    }
    Values online = mapped(loop.results);
    for (const RescaledSums& softmax : softmaxes) {
      if (!view_of(loop.results[softmax.shift])) normalise(softmax, finals);
      move_to_shift(softmax, finals[softmax.shift], initial);
      for (const Op* rescale : softmax.rescales) {
        frozen_rescales_.insert(rescale);
        frozen_shifts_[rescale->as<Rescale>().to] = finals[softmax.shift];
      }
    }
    copy_with_marks(loop, initial);
    for (size_t i = 0; i < finals.size(); ++i) map(loop.results[i], standing_for(finals[i], mapped(loop.results[i])));
    for (const RescaledSums& softmax : softmaxes) {
      Value shift = finals[softmax.shift];
      map(loop.results[softmax.shift], builder.define(WithEdges{shift, online[softmax.shift]}, output.type(shift)));
    }
  }

  const Saveable& kernel_;
  std::set<const Op*> frozen_rescales_;
  std::map<Value, Value> frozen_shifts_;
  /// Whether it is copying a loop for its values alone.
  bool is_online_ = false;
};

}  // namespace

Function Saveable::for_gradient() const { return Reader(*this).run(); }

}  // namespace tegula::autodiff
