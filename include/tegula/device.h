#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tegula {

/// Where an array lives, and so where a kernel that is called on it runs.
class Device {
 public:
  enum class Kind : uint8_t { cpu, sim, cuda, meta, reference };

  /// The first GPU that is sm_80 or later, else the CPU. Asking does not start CUDA, so the process may still fork.
  static Device best();
  /// How many GPUs `cuda(ordinal)` can name. This starts CUDA, if there is one.
  static int gpu_count();
  /// Compiled by this machine's C++ compiler, for its vector instructions and all its cores. A kernel that uses
  /// `threads`, `shared` or `constant_array` runs on the simulator instead.
  static Device cpu() { return {Kind::cpu, 0}; }
  /// The interpreter: slow, but it runs the traced kernel with no optimisation, so it defines what a kernel means. A
  /// kernel that uses `threads`, `shared` or `constant_array` is compiled and run on the simulator instead.
  static Device reference() { return {Kind::reference, 0}; }
  /// The simulator: runs the program that a GPU would get, and checks every access.
  static Device sim() { return {Kind::sim, 0}; }
  static Device cuda(int ordinal = 0) { return {Kind::cuda, ordinal}; }
  /// Arrays with a shape and no memory, for `explain`. A call on them is checked, and nothing runs.
  static Device meta() { return {Kind::meta, 0}; }
  /// "cpu", "reference", "sim", "cuda", "cuda:1" or "meta".
  static Device named(std::string_view name);

  Kind kind() const { return kind_; }
  int ordinal() const { return ordinal_; }
  /// For choosing tiles: 90 for sm_90, and the number of multiprocessors. The other devices answer as an H100 would.
  int capability() const;
  int multiprocessors() const;
  /// The most blocks in a cluster, which is 1 on a chip that has none.
  int cluster_blocks() const;
  /// Whether a call would now be compiled for the CPU, and so should have tiles that suit its caches. Under `explain`
  /// it is false, since a report is of the GPU's program wherever the arrays are.
  bool compiles_for_cpu() const;
  /// Waits for all work on the device.
  void synchronize() const;
  bool operator==(const Device&) const = default;

 private:
  Device(Kind kind, int ordinal) : kind_(kind), ordinal_(ordinal) {}
  Kind kind_;
  int ordinal_;
};

std::string to_string(Device device);

}  // namespace tegula
