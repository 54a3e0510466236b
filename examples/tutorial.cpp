// Checks each of the tutorial's transposes in the simulator, and times it if there is a GPU. Given a file's name, it
// writes their reports there.
#include "tutorial.h"

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <numeric>

using namespace tegula;

struct Step {
  const char* name;
  std::function<void(const Array& x, const Array& y)> run;
};

Traffic checked(const Step& step, int64_t columns, Device device) {
  std::vector<float> values(256 * columns);
  std::iota(values.begin(), values.end(), 0.0F);
  Array x = Array::from(values, {256, columns}, f32, device), y = Array::zeros({columns, 256}, f32, device);
  Traffic traffic = count_traffic([&] { step.run(x, y); });
  if (y.to_vector<float>() != x.permute({1, 0}).to_vector<float>()) throw Error(step.name + std::string(" is wrong"));
  return traffic;
}

/// The median over a few rounds.
double share_of_copy(const Step& step, const Array& x, const Array& y) {
  auto seconds = [](const auto& work) {
    work();
    Event start = Stream().record();
    for (int i = 0; i < 5; ++i) work();
    return Stream().record().seconds_since(start);
  };
  std::array<double, 7> shares{};
  for (double& share : shares) share = seconds([&] { copy(x, y); }) / seconds([&] { step.run(x, y); });
  std::sort(shares.begin(), shares.end());
  return shares[shares.size() / 2];
}

void fill_at_random(Tensor x) {
  auto [i, j] = grid(x.tiles({1, 1024}));
  store(x.tile({1, 1024}, {i, j}), random_uniform(i, j * 1024 + arange(1024)));
}

int main(int argc, char** argv) try {
  Kernel through_shared(staged, "staged");
  std::vector<Step> steps{{"naive", Kernel(naive, "naive")},
                          {"staged", [&](const Array& x, const Array& y) { through_shared(x, y, false); }},
                          {"staged, swizzled", [&](const Array& x, const Array& y) { through_shared(x, y, true); }},
                          {"in_blocks", Kernel(in_blocks, "in_blocks")},
                          {"by_offsets", Kernel(by_offsets, "by_offsets")},
                          {"by_tiles", Kernel(by_tiles, "by_tiles")}};
  std::printf("%-18s %8s %8s %14s\n", "on 256 x 256", "requests", "sectors", "bank conflicts");
  for (const Step& step : steps) {
    auto [loads, stores, shared_requests, conflicts] = checked(step, 256, Device::sim());
    for (int64_t columns : {256, 201}) checked(step, columns, Device::best());
    std::printf("%-18s %8ld %8ld %14ld\n", step.name, loads.requests + stores.requests, loads.sectors + stores.sectors,
                conflicts);
  }

  Device device = Device::best() == Device::cpu() ? Device::meta() : Device::best();
  Array x = Array::empty({16384, 16384}, f32, device), y = Array::empty({16384, 16384}, f32, device);
  std::vector<Report> reports = explain([&] {
    for (const Step& step : steps) step.run(x, y);
  });
  if (argc > 1) std::ofstream(argv[1]) << to_html(reports);
  if (device == Device::meta()) return 0;
  Kernel{fill_at_random}(x);
  for (const Step& step : steps) std::printf("%-18s %.2f of a copy's speed\n", step.name, share_of_copy(step, x, y));
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
