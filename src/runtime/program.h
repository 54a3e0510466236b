// A kernel traced for one signature and one set of constants, on one device.
#pragma once

#include <atomic>

#include "passes/pipeline.h"
#include "runtime/call.h"
#include "runtime/host_launcher.h"
#include "runtime/launch_plan.h"
#include "runtime/launcher.h"
#include "support/forks.h"

namespace tegula::runtime {

class Program {
 public:
  /// Traces. The device's code is compiled when it first runs.
  Program(const Source& source, const Call& call);

  bool serves(const Call& call) const;
  /// Refuses a call that misses a requirement, or whose written arguments overlap. Fills in its grid.
  void check(Call& call) const;
  /// Passes on what tracing warned of, the first time that it is called.
  void give_warnings() const;
  /// Does nothing if already compiled. `run` calls it when needed.
  void compile() const;
  void run(const Call& call, const Stream& stream) const;

  const Source& source() const { return source_; }
  /// The arguments that it stores into. Of identical ones, only the first.
  const std::vector<size_t>& written() const { return written_; }
  /// The same for those that it loads from, or updates atomically.
  const std::vector<size_t>& read() const { return read_; }
  /// Those that the author loads from, even if only for a gradient's sake.
  const std::set<size_t>& loaded() const { return loaded_; }
  const ir::Function& traced() const { return prepared_.traced; }
  const ir::Function& masked() const { return prepared_.masked; }
  const ir::Function& simplified() const { return prepared_.simplified; }

 private:
  void check_overlap(const Call& call, size_t written) const;

  const Source& source_;
  Device device_;
  /// As in `Call`.
  std::vector<int> parameters_;
  /// For each argument: a constant integer's value, and a copy of a constant object.
  std::vector<int64_t> integers_;
  std::vector<std::shared_ptr<const void>> objects_;
  passes::Prepared prepared_;
  LaunchPlan plan_;
  /// The host's devices hand what they cannot run to the simulator.
  enum class Runner : uint8_t { gpu, simulator, host, interpreter };
  Runner runner_ = Runner::simulator;
  std::vector<size_t> written_, read_;
  std::set<size_t> loaded_;

  mutable ForkSafeMutex compiling_;
  mutable std::atomic<bool> is_compiled_ = false, has_warned_ = false;
  /// The failure is cached, since a caller of `if_it_fits` tries the same program on every call.
  mutable std::optional<ir::OutOfSharedMemory> too_large_;
  mutable std::optional<ir::Function> threads_;
  mutable std::optional<Launcher> launcher_;
  mutable std::optional<HostLauncher> host_launcher_;
};

}  // namespace tegula::runtime
