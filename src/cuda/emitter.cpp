#include "cuda/emitter.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "cuda/operations.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/parameters.h"
#include "ir/uses.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

std::string launch_bounds(const Function& function) {
  if (function.schedule.producer_warps > 0)
    return cat(function.launched_warps() * warp_size, ", ", function.schedule.persistent_blocks);
  if (function.has_register_cap()) return cat(function.threads(), ", ", function.schedule.resident_blocks);
  return cat(function.threads(), function.schedule.frees_registers ? ", 1" : "");
}

std::string parameter_name(const Parameter& parameter) {
  if (parameter.code == Code::grid_reciprocal)
    return cat("grid", parameter.axis, parameter.is_second ? "_shift" : "_multiplier");
  std::string argument = cat("arg", parameter.argument);
  if (parameter.code == Code::extent) return cat(argument, "_extent", parameter.is_second ? 1 : 0);
  return parameter.axis == unset ? argument : cat(argument, '_', parameter.code, parameter.axis);
}

/// Whether the operation has no line of its own in the kernel's body.
bool is_silent(const Op& op) {
  if (op.code == Code::expect) return !op.as<Expect>().is_checked_on_gpu;
  return is_parameter(op.code) || op.code == Code::tensor_map || op.code == Code::last_iteration;
}

class Emitter {
 public:
  explicit Emitter(const Function& function) : function_(function), name_(function) {}

  std::string run() {
    std::vector<std::string> parameters;
    for (const Parameter& parameter : parameters_of(function_)) parameters.push_back(declare(parameter));
    for (const Op* op : find_all(function_.body, Code::tensor_map)) {
      parameters.push_back(
          cat("const __grid_constant__ TensorMap ", name_.set(op->result(), cat("map", parameters.size()))));
    }
    if (function_.signature.wide) parameters.emplace_back("i64 first_block");
    if (function_.schedule.shared_bytes > 0) line("extern __shared__ __align__(1024) u8 shared[];");
    emit_ops(function_.body);
    std::string cluster =
        function_.cluster_size() > 1 ? cat("__cluster_dims__(", function_.cluster_size(), ", 1, 1) ") : "";
    return cat(helpers_.text(), constants_, "\nextern \"C\" __global__ void __launch_bounds__(",
               launch_bounds(function_), ") ", cluster, entry_name(function_), "(\n    ", joined(parameters, ",\n    "),
               ") {\n", body_, "}\n");
  }

 private:
  std::string declare(const Parameter& parameter) {
    std::string type = type_name({function_.dtype(parameter.value)});
    const std::string& name = name_.set(parameter.value, parameter_name(parameter));
    if (parameter.code != Code::memory) return cat(type, ' ', name);
    if (!writes_argument(function_, parameter.argument)) read_only_.insert(parameter.value);
    return cat(read_only_.contains(parameter.value) ? "const " : "", type, "* ", name);
  }

  void line(const std::string& text) { body_ += cat(std::string(2 * depth_, ' '), text, '\n'); }
  const std::string& new_name(Value value) { return name_.set(value, cat('v', name_count_++)); }
  std::string type_of(Value value) const { return type_name(function_.type(value)); }

  void define(Value value, const std::string& expression) {
    line(cat(type_of(value), ' ', new_name(value), " = ", expression, ';'));
  }

  void emit_ops(const Region& region) {
    for (const Op* op : region.ops) {
      if (is_silent(*op)) continue;
      if (op->code == Code::constant) {
        name_.set(op->result(), literal({op->as<Constant>().bits}, function_.dtype(op->result())));
        continue;
      }
      if (std::string place = to_string(op->where); place != last_place_) line(cat("// ", last_place_ = place));
      emit_op(*op);
    }
  }

  void emit_op(const Op& op) {
    switch (op.code) {
      case Code::thread_index: return define(op.result(), "threadIdx.x");
      case Code::block_index:
        return define(op.result(), cat(function_.signature.wide ? "first_block + " : "", "blockIdx.x",
                                       function_.cluster_size() > 1 ? cat(" / ", function_.cluster_size()) : ""));
      case Code::block_count: return define(op.result(), cat("gridDim.x / ", function_.cluster_size()));
      case Code::warp_index: return define(op.result(), "__shfl_sync(0xffffffff, threadIdx.x / 32, 0)");
      case Code::counter: return define(op.result(), "0");
      case Code::block_rank: return define(op.result(), cat("blockIdx.x % ", function_.cluster_size()));
      case Code::shared_buffer:
      case Code::local_buffer:
      case Code::constant_buffer: return emit_buffer(op);
      case Code::loop: return emit_loop(op);
      case Code::branch: return emit_branch(op);
      default: break;
    }
    if (op.results.empty()) return line(spell(op) + ';');
    define(op.result(), spell(op));
  }

  std::string spell(const Op& op) {
    Spelling spelling{function_, op, name_, helpers_};
    switch (op.code) {
      case Code::sample: return texture_read(spelling);
      case Code::mma:
      case Code::wgmma:
      case Code::ldmatrix:
      case Code::stmatrix: return matrix_instruction(spelling);
      case Code::cp_async:
      case Code::tma_load:
      case Code::tma_store:
      case Code::commit:
      case Code::wait:
      case Code::await_last_kernel:
      case Code::prefetch_map:
      case Code::proxy_fence:
      case Code::wgmma_fence:
      case Code::register_fence: return asynchronous_instruction(spelling);
      default: break;
    }
    // ptxas moves a read-only load past stores and barriers as it likes, and an ordinary load not at all.
    bool keeps_order = function_.schedule.batches_loads || function_.schedule.launches_early;
    if (is_access(op.code)) return access(spelling, read_only_.contains(accessed_memory(op)) && !keeps_order);
    if (is_elementwise(op.code)) return elementwise(spelling);
    return effect_of(op.code) == Effect::none ? register_operation(spelling) : statement(spelling);
  }

  void emit_buffer(const Op& op) {
    const Type& type = function_.type(op.result());
    std::string element = type_name({type.dtype == boolean ? u8 : type.dtype}), array = new_name(op.result());
    if (op.code == Code::shared_buffer)
      return line(cat(element, "* ", array, " = (", element, "*)(shared + ", op.as<SharedBuffer>().offset, ");"));
    std::string declaration = cat(element, ' ', array, '[', type.shape[0], ']');
    if (op.code == Code::local_buffer) return line(declaration + ';');
    std::vector<std::string> elements;
    for (int64_t bits : op.as<ConstantBuffer>().bits) elements.push_back(literal({bits}, type.dtype));
    constants_ += cat("\n__constant__ ", declaration, " = {", joined(elements, ", "), "};\n");
  }

  /// The region's operations, then its yields into `variables`.
  void emit_block(const Region& region, const Values& variables) {
    ++depth_;
    emit_ops(region);
    for (size_t i = 0; i < variables.size(); ++i) line(cat(name_(variables[i]), " = ", name_(region.yields[i]), ';'));
    --depth_;
  }

  /// NVRTC unrolls only the smallest loops by itself. Loops of dots are left as they were scheduled.
  bool is_short(const Op& loop) const {
    constexpr int64_t most_iterations = 8, most_operations = 1024;
    auto [begin, end, initial, step] = loop.as<Loop>();
    std::optional<Number> first = function_.constant(begin), last = function_.constant(end);
    if (!first || !last || last->bits > narrow_limit || first->bits < -narrow_limit) return false;
    int64_t iterations = ceil_div(last->bits - first->bits, step), operations = 0;
    bool is_plain = true;
    walk(loop.body(), [&](const Op& op) {
      ++operations;
      is_plain = is_plain && op.code != Code::loop && op.code != Code::mma && op.code != Code::wgmma;
    });
    return is_plain && iterations <= most_iterations && iterations * operations <= most_operations;
  }

  void emit_loop(const Op& op) {
    std::vector<Carried> carried = carried_by(op);
    for (const Carried& variable : carried) define(variable.result, name_(variable.initial));
    auto loop = op.as<Loop>();
    Value counter = index_of(op);
    std::string index = new_name(counter);
    if (function_.constant(loop.end) == Number{endless} && stop_condition(op) && !is_used_in(op.body(), counter)) {
      line("while (true) {");
    } else {
      if (is_short(op)) line("#pragma unroll");
      line(cat("for (", type_of(counter), ' ', index, " = ", name_(loop.begin), "; ", index, " < ", name_(loop.end),
               "; ", index, " += ", loop.step, ") {"));
    }
    // The body works on copies, so that its yields can be assigned in any order.
    ++depth_;
    for (const Carried& variable : carried) define(variable.argument, name_(variable.result));
    --depth_;
    emit_block(op.body(), op.results);
    if (Value stop = stop_condition(op)) line(cat("  if (", name_(stop), ") break;"));
    line("}");
  }

  void emit_branch(const Op& op) {
    for (Value result : op.results) line(cat(type_of(result), ' ', new_name(result), ';'));
    line(cat("if (", name_(op.as<Branch>().condition), ") {"));
    emit_block(op.arm(true), op.results);
    if (!op.arm(false).ops.empty() || !op.results.empty()) {
      line("} else {");
      emit_block(op.arm(false), op.results);
    }
    line("}");
  }

  const Function& function_;
  Names name_;
  std::set<Value> read_only_;
  Helpers helpers_;
  std::string constants_, body_, last_place_;
  size_t depth_ = 1;
  int name_count_ = 0;
};

}  // namespace

std::string emit(const Function& threads) { return Emitter(threads).run(); }

std::string entry_name(const Function& threads) {
  std::string name = "tegula_";
  for (char c : threads.name) name += std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  return name;
}

}  // namespace tegula::cuda
