// An array that is larger than a budget of device memory, processed in chunks. Three streams take turns, so that one
// chunk's upload, another's kernel and a third's download overlap.
#include <algorithm>
#include <iostream>
#include <numeric>

#include "tegula/tegula.h"

using namespace tegula;

void doubled(Tensor x) {
  auto X = x.tiles({1024});
  auto [i] = grid(X);
  store(X(i), 2 * load(X(i)));
}

struct Lane {
  Stream stream;
  Array buffer;
};

/// Returns the seconds that it took. With no kernel, it times the transfers alone.
double process(const Array& in, const Array& out, const std::vector<Lane>& lanes, const Kernel* kernel) {
  Event start = lanes[0].stream.record();
  int64_t chunk = lanes[0].buffer.size(0);
  for (int64_t first = 0; first < in.size(0); first += chunk) {
    const Lane& lane = lanes[first / chunk % lanes.size()];
    int64_t count = std::min(chunk, in.size(0) - first);
    Array part = lane.buffer.narrow(0, 0, count);
    copy(in.narrow(0, first, count), part, lane.stream);
    if (kernel != nullptr) kernel->on(lane.stream)(part);
    copy(part, out.narrow(0, first, count), lane.stream);
  }
  for (const Lane& lane : lanes) lanes[0].stream.wait(lane.stream.record());
  return lanes[0].stream.record().seconds_since(start);
}

int main() try {
  Device device = Device::best();
  int64_t count = (device == Device::cpu() ? 1 << 16 : 1 << 28) + 12, chunk = count / 64 / 4 * 4;
  Array in = Array::pinned({count}, i32, device), out = Array::pinned({count}, i32, device);
  auto *values = static_cast<int*>(in.data()), *results = static_cast<int*>(out.data());
  std::iota(values, values + count, 0);
  std::vector<Lane> lanes;
  while (lanes.size() < 3) lanes.push_back({Stream(device), Array::empty({chunk}, i32, device)});

  Kernel kernel(doubled, "doubled");
  double transfers = 1e9, whole = 1e9;
  for (int round = 0; round < 4; ++round) {
    transfers = std::min(transfers, process(in, out, lanes, nullptr));
    whole = std::min(whole, process(in, out, lanes, &kernel));
  }
  std::cout << 4 * count << " bytes through " << 3 * 4 * chunk << " on " << to_string(device) << " in " << whole
            << " s: " << transfers / whole << " of the speed of the transfers alone\n";
  return std::equal(values, values + count, results, [](int value, int result) { return result == 2 * value; }) ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
