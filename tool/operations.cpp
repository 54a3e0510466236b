#include "operations.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "support/numbers.h"
#include "support/table.h"
#include "support/text.h"
#include "tegula/ops.h"

namespace tegula::tool {
namespace {

using Inputs = const std::vector<Array>&;

ops::NormOptions norm_options(Inputs in) {
  ops::NormOptions options;
  if (in.size() > 1) options.weight = in[1];
  if (in.size() > 2) options.bias = in[2];
  return options;
}

const std::vector<Operation> operations{
    {"add", {"A", "B"}, "A + B, with broadcasting", [](Inputs in) { return ops::add(in[0], in[1]); }},
    {"transpose", {"X"}, "swaps the last two axes", [](Inputs in) { return ops::transpose(in[0]); }},
    {"trilinear",
     {"FEATS", "POINTS"},
     "interpolates (N,8,F) corners at (N,3) points in [-1,1]",
     [](Inputs in) { return ops::trilinear(in[0], in[1]); }},
    {"softmax", {"X"}, "over the last axis", [](Inputs in) { return ops::softmax(in[0]); }},
    {"rms_norm",
     {"X", "[WEIGHT]", "[BIAS]"},
     "over the last axis, with eps 1e-5",
     [](Inputs in) { return ops::rms_norm(in[0], norm_options(in)); }},
    {"layer_norm",
     {"X", "[WEIGHT]", "[BIAS]"},
     "the same, less the mean",
     [](Inputs in) { return ops::layer_norm(in[0], norm_options(in)); }},
    {"matmul",
     {"A", "B", "[BIAS]"},
     "A @ B + BIAS, with batches",
     [](Inputs in) { return ops::matmul(in[0], in[1], {in.size() > 2 ? std::optional(in[2]) : std::nullopt}); }},
    {"attention",
     {"Q", "K", "V"},
     "softmax(Q @ K.T / sqrt(D)) @ V, on (B,H,S,D)",
     [](Inputs in) { return ops::attention(in[0], in[1], in[2]); }},
    {"causal_attention",
     {"Q", "K", "V"},
     "the same, where query i sees the keys up to i",
     [](Inputs in) { return ops::attention(in[0], in[1], in[2], {.causal = true}); }},
    {"grid_sample",
     {"X", "POINTS"},
     "interpolates (N,C,[D,]H,W) at (N,P,2 or 3) points, with zeros outside",
     [](Inputs in) { return ops::grid_sample(in[0], in[1]); }},
    {"cross_entropy",
     {"LOGITS", "TARGETS"},
     "the loss of each row of (N,C), or 0 where the target is -100",
     [](Inputs in) { return ops::cross_entropy(in[0], in[1]); }},
    {"cumsum", {"X"}, "over the last axis", [](Inputs in) { return ops::cumsum(in[0]); }},
};

DType dtype_named(std::string_view name) {
  std::vector<std::string> names;
  for (DType dtype : all_dtypes) {
    if (names.emplace_back(to_string(dtype)) == name) return dtype;
  }
  fail("unknown element type '", name, "'; there are ", joined(names, ", "));
}

Shape parse_extents(std::string list, const std::string& whole) {
  std::erase(list, ' ');
  Shape shape;
  for (const char *next = list.data(), *end = next + list.size(); next < end; ++next) {
    auto [stop, error] = std::from_chars(next, end, shape.emplace_back());
    if (error != std::errc() || (stop != end && *stop != ','))
      fail("cannot read the extents in '", whole, "'; write them like f32[64,128]");
    next = stop;
  }
  return shape;
}

}  // namespace

const Operation& find_operation(const std::string& name, size_t input_count) {
  auto found =
      std::find_if(operations.begin(), operations.end(), [&](const Operation& each) { return each.name == name; });
  if (found == operations.end()) fail("unknown operation '", name, "'\n", list_operations());
  bool lacks_one = input_count < found->inputs.size() && !found->inputs[input_count].starts_with('[');
  if (lacks_one || input_count > found->inputs.size()) {
    fail(name, " takes ", joined(found->inputs, " and "), ", but got ", input_count,
         input_count == 1 ? " input" : " inputs");
  }
  return *found;
}

std::string list_operations() {
  Table table;
  for (const Operation& each : operations)
    table.push_back({cat(each.name, ' ', joined(each.inputs, " ")), each.summary});
  return "Operations:\n" + format_table(table, "  ");
}

Array described_array(const std::string& text) {
  size_t bracket = text.find('[');
  std::error_code ignored;
  if (bracket == std::string::npos || !text.ends_with(']') || std::filesystem::exists(text, ignored)) {
    return Array::read_npy(text, Device::meta());
  }
  DType dtype = dtype_named(text.substr(0, bracket));
  return Array::empty(parse_extents(text.substr(bracket + 1, text.size() - bracket - 2), text), dtype, Device::meta());
}

}  // namespace tegula::tool
