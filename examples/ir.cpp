// Prints one small kernel at each level of the compiler, for docs/ir.md. The argument is a pass's name, or "cuda".
// With no argument it prints the report.
#include <iostream>

#include "tegula/tegula.h"

using namespace tegula;

void below_top(Tensor x) {
  auto X = x.tiles({128});
  auto [i] = grid(X, {.threads = 32});
  Tile values = load(X(i));
  store(X(i), values - amax(values, 0));
}

int main(int count, char** words) try {
  Report report = Kernel(below_top, "below_top").explain(Array::empty({1000}, f32, Device::meta()));
  std::string level = count > 1 ? words[1] : "";
  std::cout << (level.empty() ? report.text() : level == "cuda" ? report.cuda() : report.ir_after(level));
  return 0;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
