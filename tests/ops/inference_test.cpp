// What the compiler infers for the shipped kernels at the benchmark's sizes.
#include "explain/explanation.h"
#include "runtime/disk_cache.h"
#include "testing.h"

namespace tegula {
namespace {

using detail::Explanation;
using passes::Method;
using enum Method;

struct Expected {
  const char* name;
  void (*call)();
  /// Of each global access, in order.
  std::vector<int> vector_bytes;
  std::vector<Method> conversions;
};

void PrintTo(const Expected& expected, std::ostream* out) { *out << expected.name; }

void trilinear(int64_t points, int64_t features) { ops::trilinear(meta({points, 8, features}), meta({points, 3})); }

class Shipped : public testing::TestWithParam<Expected> {};

INSTANTIATE_TEST_SUITE_P(
    Kernels, Shipped,
    testing::Values(Expected{"add", [] { ops::add(meta({1 << 27}), meta({1 << 27})); }, {16, 16, 16}, {}},
                    Expected{
                        "add_odd", [] { ops::add(meta({1000003}, bf16), meta({1000003}, bf16)); }, {16, 16, 16}, {}},
                    Expected{"transpose_f32",
                             [] {
                               ops::transpose(meta({16384, 16384}));
                             },
                             {16, 16},
                             {shared}},
                    Expected{"transpose_bf16",
                             [] {
                               ops::transpose(meta({16384, 16384}, bf16));
                             },
                             {16, 16},
                             {shared}},
                    Expected{"transpose_ragged",
                             [] {
                               ops::transpose(meta({8191, 12289}));
                             },
                             {4, 4},
                             {shared}},
                    Expected{"trilinear_256", [] { trilinear(65536, 256); }, {4, 16, 16}, {}},
                    Expected{"trilinear_16", [] { trilinear(1 << 20, 16); }, {4, 16, 16}, {}},
                    Expected{"trilinear_2", [] { trilinear(1 << 23, 2); }, {4, 16, 8}, {shared}},
                    Expected{"trilinear_3", [] { trilinear(1 << 22, 3); }, {4, 16, 16}, {shared, shuffle}},
                    Expected{"rms_norm",
                             [] {
                               ops::rms_norm(meta({32768, 5120}, bf16), {meta({5120}, bf16)});
                             },
                             {16, 16, 16},
                             {shared}},
                    Expected{"softmax",
                             [] {
                               ops::softmax(meta({32768, 4096}, bf16));
                             },
                             {16, 16},
                             {shared, shared}}),
    [](const auto& info) { return info.param.name; });

TEST_P(Shipped, HaveWideAccessesFewConversionsAndNoBankConflicts) {
  Report report = explain(GetParam().call).at(0);
  const Explanation& explanation = Explanation::of(report);
  std::vector<int> vector_bytes;
  for (const detail::AccessSummary& access : explanation.accesses) {
    if (access.argument >= 0) vector_bytes.push_back(access.vector_bytes);
    EXPECT_GT(access.counts.requests, 0);
    EXPECT_EQ(access.counts.bank_conflicts, 0);
  }
  EXPECT_EQ(vector_bytes, GetParam().vector_bytes);
  std::vector<Method> conversions;
  for (const auto& note : explanation.compiled.conversions) conversions.push_back(note.conversion.method);
  EXPECT_EQ(conversions, GetParam().conversions);
}

TEST_P(Shipped, CompileWithoutSpillsOrWarnings) {
  if (!cuda::has_nvrtc()) GTEST_SKIP() << "no NVRTC";
  for (const char* target : {"sm_90a", "sm_80"}) {
    std::string source = explain(GetParam().call, target).at(0).cuda();
    cuda::Binary binary = runtime::compile_cached(source, ir::Target::named(target));
    EXPECT_EQ(count_of(source, "#include"), 0);
    EXPECT_EQ(count_of(binary.log, "warning"), 0) << binary.log;
    EXPECT_GT(resources_of(binary).registers, 0);
    EXPECT_EQ(resources_of(binary).spilled_bytes, 0);
  }
}

}  // namespace
}  // namespace tegula
