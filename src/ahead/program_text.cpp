#include "ahead/program_text.h"

#include <algorithm>
#include <cstdio>
#include <span>

#include "cpu/elements.h"
#include "cuda/emitter.h"
#include "cuda/tensor_map.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/parameters.h"
#include "runtime/disk_cache.h"
#include "support/quoting.h"
#include "support/text.h"

namespace tegula::ahead {
namespace {

using namespace ir;

/// Declares a function's scalars that the host knows, as they are asked for.
class Scalars {
 public:
  explicit Scalars(const Function& function) : function_(function), elements_(function) {}

  std::string name_of(Value value) {
    if (!declared_.insert(value).second) return cpu::Elements::name(value);
    const Op& op = *function_[value].definition;
    for (Value operand : op.operands) name_of(operand);
    DType dtype = op.code == Code::memory ? i64 : function_.dtype(value);
    std::string expression = op.code == Code::constant ? cpu::literal({op.as<Constant>().bits}, dtype)
                             : is_parameter(op.code)   ? parameter_text(Parameter(op), dtype)
                                                       : elements_.compute(op, {});
    text += cat("  ", dtype, ' ', cpu::Elements::name(value), " = ", expression, ";\n");
    return cpu::Elements::name(value);
  }

  std::string list_of(const Values& values, const char* before) {
    std::vector<std::string> names;
    for (Value value : values) names.push_back(cat(before, name_of(value)));
    return joined(names, ", ");
  }

  std::string text;

 private:
  /// What `parameter_value` works out, as C++.
  static std::string parameter_text(const Parameter& parameter, DType dtype) {
    if (parameter.code == Code::grid_reciprocal) {
      std::string extent = cat("grid[", parameter.axis, ']');
      std::string shift = cat("(", extent, " > 1 ? 95 - __builtin_clzll(", extent, " - 1) : 31)");
      return parameter.is_second ? shift : cat("((i64(1) << ", shift, ") + ", extent, " - 1) / ", extent);
    }
    std::string argument = cat("a[", parameter.argument, "].");
    switch (parameter.code) {
      case Code::memory: return cat("i64(", argument, "data)");
      case Code::size: return cat(argument, "sizes[", parameter.axis, ']');
      case Code::stride: return cat(argument, "strides[", parameter.axis, ']');
      case Code::extent: return cat(argument, parameter.is_second ? "end" : "begin");
      case Code::scalar: return is_float(dtype) ? cat("bitcast<f64>(", argument, "number)") : argument + "number";
      default: internal_error(cat("a launch does not pass a ", parameter.code));
    }
  }

  const Function& function_;
  cpu::Elements elements_;
  std::set<Value> declared_;
};

std::string numbers_text(const auto& numbers) {
  std::string text;
  for (size_t i = 0; i < numbers.size(); ++i) text += cat(static_cast<int64_t>(numbers[i]), i % 32 == 31 ? ",\n" : ",");
  return text;
}

std::string launching_text(const std::string& name, const Function& threads, const Target& target) {
  std::string cubin = runtime::compile_cached(cuda::emit(threads), target).cubin;
  Scalars scalars(threads);
  std::vector<std::string> parameters;
  for (const Parameter& parameter : parameters_of(threads))
    parameters.push_back('&' + scalars.name_of(parameter.value));
  for (const Op* op : find_all(threads.body, Code::tensor_map)) {
    int argument = argument_number(threads, op->as<TensorMap>().memory).value();
    std::string map = cat("map", parameters.size());
    std::string address = cat("cuda::map_address(a, ", threads.signature.arguments.size(), ", ", argument, ')');
    std::string numbers = scalars.list_of({op->operands.begin() + 1, op->operands.end()}, "(i64)");
    cuda::TensorMapSpec spec = cuda::spec_of(threads, *op);
    scalars.text +=
        cat("  cuda::TensorMap ", map, ";\n  const int64_t ", map, "_numbers[] = {", numbers,
            "};\n  if (int code = encode(", map, ", {", spec.type, ", ", spec.rank, ", ", spec.swizzle_bytes, ", {",
            numbers_text(std::span(spec.box)), "}}, ", address, ", ", map, "_numbers)) return code;\n");
    parameters.push_back('&' + map);
  }
  parameters.emplace_back("&first");
  int cluster = threads.cluster_size();
  std::string paired = cat("grid[", threads.schedule.paired_axis, ']');
  std::string indices =
      threads.schedule.multicasts ? cat("blocks / ", paired, " * ((", paired, " + 1) / 2)") : "blocks";
  std::string clusters = threads.schedule.is_persistent ? cat("min<i64>(", indices, ", gpu.multiprocessors / ", cluster,
                                                              " * ", threads.schedule.persistent_blocks, ')')
                                                        : cat("blocks > ", few_indices, " ? (blocks - 1) / ",
                                                              threads.schedule.packed_indices, " + 1 : blocks");
  return cat("\nalignas(64) static const unsigned char ", name, "_cubin[] = {\n",
             numbers_text(std::vector<uint8_t>(cubin.begin(), cubin.end())), "};\n", "static int ", name,
             "(const Argument* a, const i64* grid, i64 blocks, const Gpu& gpu, void* stream) {\n",
             "  static Code code{", name, "_cubin, \"", cuda::entry_name(threads), "\", ",
             threads.launched_warps() * warp_size, ", ", threads.schedule.shared_bytes, ", ", cluster, "};\n",
             scalars.text, "  int64_t first = 0;\n  void* parameters[] = {", joined(parameters, ", "), "};\n",
             "  return launch(code, gpu, ", clusters, ", parameters, first, stream);\n}\n");
}

std::string plan_text(const Function& simplified) {
  Scalars scalars(simplified);
  for (const Op* op : find_all(simplified.body, Code::require)) {
    auto [condition, message] = op->as<Require>();
    std::string holds = scalars.name_of(condition);
    scalars.text +=
        cat("  if (!", holds, ") ", failure("TEGULA_UNMET_REQUIREMENT", cat(op->where, ": ", message)), '\n');
  }
  Grid grid = grid_options(simplified);
  std::string extents = grid.extents.empty() ? "1" : scalars.list_of(grid.extents, "");
  return cat(scalars.text, "  i64 grid[] = {", extents, "}, blocks = 1;\n",
             "  for (i64 extent : grid) if (extent <= 0) return TEGULA_SUCCESS;\n",
             "  for (i64 extent : grid) if (__builtin_mul_overflow(blocks, extent, &blocks)) ",
             failure("TEGULA_BAD_ARGUMENT", "the grid has more than 2^63 blocks"), '\n',
             simplified.signature.wide
                 ? ""
                 : cat("  if (blocks > ", max_launch_blocks / max_cluster_blocks, ") return needs_wide_program;\n"));
}

/// A program's machine code for several chips, and the lines that choose among them.
class Variants {
 public:
  explicit Variants(const runtime::Program& program) : program_(program) {}

  void add(const std::string& name, const Architecture& architecture) {
    int64_t least = architecture.target.least_shared_bytes_served();
    if (add_one(name, architecture) <= least) return;
    // This code would run on later chips of the family, but some of them have too little shared memory for it. They get
    // their own, with fewer stages.
    Target smaller = architecture.target;
    smaller.shared_bytes = least;
    add_one(name + "_small", {smaller, false});
  }

  std::string launches, choice;

 private:
  /// Returns the bytes of shared memory that it takes, or 0 if it is left out.
  int64_t add_one(const std::string& name, const Architecture& architecture) {
    const Target& target = architecture.target;
    try {
      Function threads = passes::compile(program_.masked(), target).threads;
      launches += launching_text(name, threads, target);
      choice += cat("  if (gpu.runs(", target.capability, ", ", target.last_capability_served(), ", ",
                    threads.schedule.shared_bytes, ")) return ", name, "(a, grid, blocks, gpu, stream);\n");
      return threads.schedule.shared_bytes;
    } catch (const OutOfSharedMemory&) {
      if (architecture.is_required) throw;
      // A function has several programs, and one note is enough.
      static std::set<std::string> said;
      std::string note =
          cat("tegula_add_kernels: note: ", program_.source().name, " needs more than ", target.shared_bytes / 1024,
              " KiB of shared memory, so it is left out for such chips in the family of ", target.name, '\n');
      if (said.insert(note).second) std::fputs(note.c_str(), stderr);
      return 0;
    }
  }

  const runtime::Program& program_;
};

}  // namespace

std::string failure(const char* code, const std::string& reason) {
  return cat("return fail(", code, ", ", quoted_for_c(reason), ");");
}

std::string program_text(const std::string& name, const runtime::Program& program,
                         const std::vector<Architecture>& architectures) {
  for (const detail::Parameter& parameter : program.source().parameters) {
    if (parameter.kind == detail::Parameter::Kind::tensors || parameter.kind == detail::Parameter::Kind::texture)
      fail_at(program.source().where, name, " takes a list of tensors or a texture, which a C function cannot pass");
  }
  Variants variants(program);
  for (const Architecture& architecture : architectures)
    variants.add(cat(name, '_', architecture.target.name), architecture);
  return cat(variants.launches, "\nstatic int ", name, "(const Argument* a, void* stream) {\n",
             plan_text(program.simplified()), "  Gpu gpu;\n  if (int code = gpu.enter(a, ",
             program.source().parameters.size(), ", stream)) return code;\n", variants.choice, "  ",
             failure("TEGULA_NO_CODE_FOR_GPU",
                     "this GPU is not among the ARCHS that the library was built for, or has too little shared memory "
                     "for the kernel"),
             "\n}\n");
}

}  // namespace tegula::ahead
