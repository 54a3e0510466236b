// 32 threads that run each instruction together. Under a branch or a loop, the lanes that are not in it are masked off.
#pragma once

#include "ir/access.h"
#include "ir/spin_watch.h"
#include "simulator/arithmetic.h"
#include "simulator/counters.h"
#include "simulator/memory.h"
#include "support/interrupts.h"

namespace tegula::simulator {

using Matrix = std::vector<double>;

/// What the warps of one launch have in common.
struct Launch {
  Launch(const ir::Function& function, const ir::Arguments& arguments, bool dry);

  const ir::Function& function;
  const ir::Arguments& arguments;
  Memory memory;
  /// Each value's first register. A register holds 8 bytes.
  std::vector<int> slots;
  int slot_count = 0;
  /// Whether this is a dry run, which only counts: loops are cut short, and nothing is checked.
  bool dry;
  /// In a dry run, what loads see.
  ArgumentReader read;
  /// In a dry run: how often each cluster updated each cache line, by the first instruction that did.
  struct LineUpdates {
    const ir::Op* first;
    std::map<int64_t, double> by_cluster = {};
  };
  std::map<int64_t, LineUpdates> updated_lines;
  /// How many instructions its warps have run.
  int64_t instructions = 0;
  /// Outside a dry run, only the counts are kept.
  Sample seen;
  InterruptPoller poller;
  /// Each line warns once in a launch, however many registers it has.
  std::set<std::string> warned;

  /// By its address: what an element's atomic updates have released.
  std::map<const char*, Released> released;
  ir::SpinWatch spins;

  // The state of the cluster that is running. Without clusters, that is one block.
  int64_t cluster = 0;
  /// In a dry run: for each sector that was loaded, the first load, and a bit for each byte that any load used.
  std::map<int64_t, std::pair<const ir::Op*, uint32_t>> loaded;
  Gate cluster_gate;
  /// By the block's rank and the instruction, so that warps at different barriers never meet.
  std::map<std::pair<int, const ir::Op*>, Gate> barriers;
  /// By the block's rank and the barrier's name.
  std::map<std::pair<int, int64_t>, Gate> ping_pong_barriers;
  /// By the block's rank and the address.
  std::map<std::pair<int, int64_t>, Mbarrier> mbarriers;
  int agents = 0;
  int64_t launched = 0;
};

/// Each warp is several agents: its threads, their proxy fences, and one for each Queue.
inline constexpr int agents_per_warp = 5;

class Warp {
 public:
  Warp(Launch& launch, int rank, int number);
  void start();
  /// Runs until it must wait, or has finished. Returns whether it got anywhere.
  bool run();
  /// The instruction at which it waits, or null once it has finished.
  const ir::Op* position() const;
  int number() const { return first_thread_ / warp_size; }
  int64_t block() const { return launch_.cluster * function_.cluster_size() + rank_; }

 private:
  struct Frame {
    const ir::Op* owner;
    const ir::Region* region;
    LaneMask lanes;
    size_t next = 0;
    int64_t iterations = 0;
    /// How many real runs of the region this one stands for, since a dry run cuts loops short.
    double weight = 1;
    /// In a dry run, where its loop is cut short.
    int64_t most_iterations = 0;
  };

  Lanes* registers(ir::Value value) { return &registers_[launch_.slots[value.id]]; }
  int bytes(ir::Value value) const;
  int64_t integer(ir::Value value, int lane) { return signed_value((*registers(value))[lane], function_.dtype(value)); }
  LaneMask where_true(ir::Value condition, LaneMask among);
  void assign(ir::Value target, ir::Value source, LaneMask lanes);

  void execute(const ir::Op& op, LaneMask lanes);
  /// In a dry run: the most iterations that a loop which starts here gets. It is ragged if its length is not known at
  /// its start, or differs between lanes.
  int64_t sampled_iterations(const ir::Op& loop, bool is_ragged) const;
  void enter_loop(const ir::Op& op, LaneMask lanes);
  void next_iteration(Frame frame);
  void enter(Frame frame);
  void leave_region();
  Moment moment(const ir::Op& op, int lane) const;
  void require_all_lanes(const ir::Op& op, LaneMask lanes) const;
  void print(const ir::Op& op, LaneMask lanes);
  void warn_if(const ir::Op& op, LaneMask lanes);
  void expect(const ir::Op& op, LaneMask lanes);
  /// A shuffle or a ballot.
  void exchange(const ir::Op& op, LaneMask lanes);
  void step_counter(const ir::Op& op, LaneMask lanes);
  void pack(const ir::Op& op);
  void copy_bytes(ir::Value target, int64_t to, ir::Value source, int64_t from, int count);

  // In warp_sync.cpp.
  /// Runs `op` if it is a barrier or a wait on an mbarrier. Returns false if the warp is blocked and must try again.
  bool passes(const ir::Op& op, LaneMask lanes);
  void join_lanes();
  void release_fence();
  void acquire_fence();
  /// Passes what fences have released to and from an element that an atomic operation has touched.
  void synchronise_through(const char* element, ir::Atomic kind);
  /// Element `index` of a buffer, in the block with this rank.
  Mbarrier& mbarrier(const ir::Op& user, ir::Value buffer, int64_t index, int rank);
  void initialise_mbarrier(const ir::Op& op, LaneMask lanes);
  void arrive_at_mbarrier(const ir::Op& op, LaneMask lanes);
  void expect_bytes(const ir::Op& op, LaneMask lanes);
  void complete_bytes(const ir::Op& op, LaneMask lanes);
  void report_cp_asyncs(const ir::Op& op, LaneMask lanes);
  /// An access by a copy that reports `bytes` to `mbarrier`.
  Moment delivery(const ir::Op& op, int lane, Mbarrier& mbarrier, int64_t bytes);
  void arrive(Gate& gate, int warps, bool publishes);
  bool is_let_through(const Gate& gate);

  // In warp_memory.cpp.
  void sample(const ir::Op& op);
  void access(const ir::Op& op, LaneMask lanes);
  void access_in_lane(const ir::Op& op, const ir::Access& parts, int lane, const Place& place, int64_t offset);
  void dry_access_in_lane(const ir::Access& parts, int lane, const Place& place, int64_t offset);
  void count_updates(const ir::Op& op, const LaneAddresses& addresses, LaneMask lanes);
  void count(const ir::Op& op, ir::Space space, const LaneAddresses& addresses, LaneMask lanes, int bytes);

  // In warp_copies.cpp.
  /// An asynchronous access, as part of the group that the next `commit` will close.
  Moment queued(const ir::Op& op, int lane, ir::Queue queue);
  int agent_of(ir::Queue queue) const { return agent_ + 2 + static_cast<int>(queue); }
  int& groups_of(ir::Queue queue) { return groups_[static_cast<size_t>(queue)]; }
  void wait(const ir::Wait& wait);
  void cp_async(const ir::Op& op, LaneMask lanes);
  void tma_load(const ir::Op& op, LaneMask lanes);
  void tma_store(const ir::Op& op, LaneMask lanes);
  /// What TmaLoad and TmaStore have in common.
  struct TmaCopy {
    ir::Value buffer, offset, map;
    ir::Values coordinates;
  };
  /// To or from the block with this rank.
  void tma_copy(const ir::Op& op, const TmaCopy& copy, int lane, int rank, const Moment& now);

  // In warp_matrices.cpp.
  uint32_t word(ir::Value pack, int index, int lane);
  void set_word(ir::Value pack, int index, int lane, uint32_t bits);
  void move_matrices(const ir::Op& op);
  /// Each of these is `rows` rows of one instruction's depth.
  Matrix matrix_in_registers(ir::Value pack, int rows);
  struct SharedOperand {
    ir::Value descriptor;
    DType dtype;
    bool is_transposed;
  };
  Matrix matrix_in_shared(const ir::Op& op, const SharedOperand& operand, int first_row, int rows);
  void mma(const ir::Op& op);
  void wide_mma(const ir::Op& op);
  void wgmma(const ir::Op& op);
  /// result = a @ transpose(b) + accumulator, if there is one.
  void multiply(ir::Value result, const Matrix& a, const Matrix& b, ir::Value accumulator);
  /// Stops if the tensor cores may still be writing `value`.
  void require_finished(const ir::Op& user, ir::Value value) const;

  Launch& launch_;
  const ir::Function& function_;
  int rank_, first_thread_, agent_;
  Clock clock_;
  /// What its atomic operations pass on, since its last `release_fence`, and what they have found for its next
  /// `acquire_fence`.
  Released to_release_, to_acquire_;
  /// The time of its next accesses.
  int now_ = 1;
  /// After it has arrived at a gate: the opening that it waits for.
  std::optional<int> awaited_;
  bool gives_way_ = false;
  /// The time of its last proxy fence, and the groups that it has committed to each Queue.
  int fenced_ = 0;
  std::array<int, 3> groups_{};
  /// The state for checking that a value is fenced before a wgmma reads it, and waited for after a wgmma writes it.
  struct WgmmaState {
    /// The group of wgmma instructions that gives it, if any.
    int group = 0;
    /// How many `wgmma_fence`s had run when its registers were written.
    int fences = 0;
  };
  std::vector<WgmmaState> wgmma_states_;
  int wgmma_fences_ = 0;
  const ir::Op* last_tma_store_ = nullptr;
  std::vector<Lanes> registers_;
  std::vector<Frame> frames_;
};

}  // namespace tegula::simulator
