#include "cuda/emitter.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "cuda/operations.h"
#include "ir/parameters.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

/// Left alone, ptxas aims at 32 registers, and gets there by waiting for some loads before it issues the rest.
/// Asking for just one block on each multiprocessor stops that.
std::string launch_bounds(const Function& function) {
  constexpr int bytes_that_fit = 80;
  if (function.producer_warps > 0) return cat(function.launched_warps() * warp_size, ", 1");
  if (function.rations_registers()) return cat(function.threads(), ", ", function.resident_blocks);
  return cat(function.threads(), most_bytes_loaded(function, function.body) > bytes_that_fit ? ", 1" : "");
}

class Emitter {
 public:
  explicit Emitter(const Function& function) : function_(function), names_(function.value_count()) {}

  std::string run() {
    std::vector<std::string> parameters;
    for (const Op* op : parameters_of(function_)) parameters.push_back(declare_parameter(*op));
    for (const Op* op : find_all(function_.body, Code::tensor_map)) {
      parameters.push_back(
          cat("const __grid_constant__ TensorMap ", names_[op->result().id] = cat("map", parameters.size())));
    }
    if (function_.signature.wide) parameters.emplace_back("i64 first_block");
    if (function_.shared_bytes > 0) line("extern __shared__ __align__(1024) u8 shared[];");
    emit_ops(function_.body);
    std::string cluster =
        function_.cluster_size() > 1 ? cat("__cluster_dims__(", function_.cluster_size(), ", 1, 1) ") : "";
    return cat(helpers_.text(), constants_, "\nextern \"C\" __global__ void __launch_bounds__(",
               launch_bounds(function_), ") ", cluster, entry_name(function_), "(\n    ", joined(parameters, ",\n    "),
               ") {\n", body_, "}\n");
  }

 private:
  std::string declare_parameter(const Op& op) {
    int64_t argument = op.attributes[0];
    std::string& name = names_[op.result().id] = cat("arg", argument);
    if (op.code == Code::size || op.code == Code::stride || op.code == Code::extent)
      name += cat('_', op.code, op.attributes[1]);
    if (op.code == Code::grid_reciprocal)
      name = cat("grid", argument, op.attributes[1] == 0 ? "_multiplier" : "_shift");
    std::string type = type_name({function_.dtype(op.result())});
    if (op.code != Code::memory) return cat(type, ' ', name);
    if (!writes_argument(function_, argument)) read_only_.insert(op.result());
    return cat(read_only_.contains(op.result()) ? "const " : "", type, "* ", name);
  }

  void line(const std::string& text) { body_ += cat(std::string(2 * depth_, ' '), text, '\n'); }
  const std::string& name(Value value) const { return names_[value.id]; }
  const std::string& new_name(Value value) { return names_[value.id] = cat('v', name_count_++); }
  std::string type_of(Value value) const { return type_name(function_.type(value)); }

  void define(Value value, const std::string& expression) {
    line(cat(type_of(value), ' ', new_name(value), " = ", expression, ';'));
  }

  void emit_ops(const Region& region) {
    for (const Op* op : region.ops) {
      if (is_parameter(op->code) || op->code == Code::last_trip || op->code == Code::tensor_map ||
          (op->code == Code::expect && op->attributes[0] == 0))
        continue;
      if (op->code == Code::constant) {
        names_[op->result().id] = literal({op->attributes[0]}, function_.dtype(op->result()));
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
    std::vector<std::string> operands;
    for (Value operand : op.operands) operands.push_back(name(operand));
    Spelling spelling{function_, op, operands, helpers_};
    std::string text = op.code >= Code::mma && op.code <= Code::write_matrices ? matrix_instruction(spelling)
                       : is_access(op.code)                 ? access(spelling, read_only_.contains(op.operands[0]))
                       : effect_of(op.code) == Effect::none ? expression(spelling)
                                                            : statement(spelling);
    op.results.empty() ? line(text + ';') : define(op.result(), text);
  }

  void emit_buffer(const Op& op) {
    const Type& type = function_.type(op.result());
    std::string element = type_name({type.dtype == boolean ? u8 : type.dtype}), array = new_name(op.result());
    if (op.code == Code::shared_buffer)
      return line(cat(element, "* ", array, " = (", element, "*)(shared + ", op.attributes[0], ");"));
    std::string declaration = cat(element, ' ', array, '[', type.shape[0], ']');
    if (op.code == Code::local_buffer) return line(declaration + ';');
    std::vector<std::string> elements;
    for (int64_t bits : op.attributes) elements.push_back(literal({bits}, type.dtype));
    constants_ += cat("\n__constant__ ", declaration, " = {", joined(elements, ", "), "};\n");
  }

  /// The region's operations, then its yields into `variables`.
  void emit_block(const Region& region, const Values& variables) {
    ++depth_;
    emit_ops(region);
    for (size_t i = 0; i < variables.size(); ++i) line(cat(name(variables[i]), " = ", name(region.yields[i]), ';'));
    --depth_;
  }

  void emit_loop(const Op& op) {
    std::vector<Carried> carried = carried_by(op);
    for (const Carried& variable : carried) define(variable.result, name(variable.initial));
    Value counter = op.regions[0].arguments[0];
    std::string index = new_name(counter);
    line(cat("for (", type_of(counter), ' ', index, " = ", name(op.operands[0]), "; ", index, " < ",
             name(op.operands[1]), "; ", index, " += ", op.attributes[0], ") {"));
    // The body works on copies, so that its yields can be assigned in any order.
    ++depth_;
    for (const Carried& variable : carried) define(variable.argument, name(variable.result));
    --depth_;
    emit_block(op.regions[0], op.results);
    if (Value stop = stop_condition(op)) line(cat("  if (", name(stop), ") break;"));
    line("}");
  }

  void emit_branch(const Op& op) {
    for (Value result : op.results) line(cat(type_of(result), ' ', new_name(result), ';'));
    line(cat("if (", name(op.operands[0]), ") {"));
    emit_block(op.regions[0], op.results);
    if (!op.regions[1].ops.empty() || !op.results.empty()) {
      line("} else {");
      emit_block(op.regions[1], op.results);
    }
    line("}");
  }

  const Function& function_;
  std::vector<std::string> names_;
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

int most_bytes_loaded(const Function& function, const Region& region) {
  int here = 0, inside = 0;
  for (const Op* op : region.ops) {
    if (is_access(op->code) && !Access(*op).writes && function.type(op->operands[0]).space == Space::global)
      here += bytes_of(function.type(op->result()));
    for (const Region& inner : op->regions) inside = std::max(inside, most_bytes_loaded(function, inner));
  }
  return std::max(here, inside);
}

}  // namespace tegula::cuda
