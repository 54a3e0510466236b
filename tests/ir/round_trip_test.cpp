// Whatever a pass gives can be printed and read back, so that any kernel can become a test of the next pass.
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "runtime/observers.h"
#include "shipped.h"
#include "testing.h"
#include "trial.h"

namespace tegula::ir {
namespace {

void expect_round_trips(const Function& traced, const Target& target) {
  passes::Compilation kernel{traced.clone(), target};
  for (const passes::Pass& pass : passes::all_passes()) {
    SCOPED_TRACE(cat(traced.name, " for ", target.name, " after ", pass.name));
    pass.run(kernel);
    std::string text = to_string(kernel.function);
    Function parsed = parse(text);
    ASSERT_EQ(to_string(parsed), text);
    verify(parsed, pass.gives);
  }
}

/// Returns how many kernels `calls` reached.
int expect_round_trips_of(const std::function<void()>& calls, const Target& target) {
  int kernels = 0;
  runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& /*call*/) {
    expect_round_trips(program.traced(), target);
    ++kernels;
  });
  calls();
  return kernels;
}

TEST(RoundTrip, HoldsAfterEveryPassOfTheForwardKernels) {
  EXPECT_GT(expect_round_trips_of([] { call_each_forward_kernel(bf16); }, Target::hopper()), 20);
}

TEST(RoundTrip, HoldsAfterEveryPassOfTheBackwardKernels) {
  EXPECT_GT(expect_round_trips_of([] { call_each_backward_kernel(f32); }, Target::hopper()), 6);
}

TEST(RoundTrip, HoldsAfterEveryPassOfADotWithNoTma) {
  auto multiply = [] { ops::matmul(meta({512, 512}, f16), meta({512, 512}, f16)); };
  EXPECT_GT(expect_round_trips_of(multiply, Target::named("sm_80")), 0);
}

TEST(RoundTrip, HoldsAfterEveryPassOfRandomPrograms) {
  constexpr uint32_t programs = 30;
  uint32_t kernels = 0;
  for (uint32_t seed = 0; seed < programs; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    fuzz::Choices choices(seed);
    try {
      kernels += expect_round_trips_of([&] { fuzz::run_program(choices, Device::meta()); }, Target::hopper());
    } catch (const Error& error) {
      // A few programs ask for more than the language or the chip allows. The parser's errors name the file "ir".
      EXPECT_FALSE(std::string_view(error.what()).starts_with("ir:")) << error.what();
    }
  }
  EXPECT_GE(kernels, programs - programs / 10);
}

}  // namespace
}  // namespace tegula::ir
