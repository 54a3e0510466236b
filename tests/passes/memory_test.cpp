#include "written_ir.h"

namespace tegula {
namespace {

constexpr const char* two_buffers_in_turn = R"(kernel k
    warps=1 {
      #row = f32[32] <lanes 32:1@0>
      %at = iota : i64[32]
      %first = shared_buffer sharing=scratch : shared f32[4096]
      %x = load %first, %at, true : #row
      %second = shared_buffer sharing=scratch : shared f32[2048]
      store %second, %at, true, %x
    })";

TEST(PlaceShared, ReusesTheMemoryOfABufferThatIsDone) {
  PassRun run("place_shared", two_buffers_in_turn);
  EXPECT_TRUE(run.gives({"shared_bytes=16384"}));
  EXPECT_TRUE(run.has(0, "offset="));
}

TEST(PlaceShared, KeepsDeclaredBuffersApart) {
  PassRun run("place_shared", with_replaced(two_buffers_in_turn, "scratch", "declared"));
  EXPECT_TRUE(run.gives({"shared_bytes=24576", "offset=16384 : shared f32[2048]"}));
}

TEST(PlaceShared, SpendsALittleRoomToSaveABarrier) {
  PassRun run("place_shared", with_replaced(two_buffers_in_turn, "2048", "32"));
  EXPECT_TRUE(run.gives({"shared_bytes=16512", "offset=16384 : shared f32[32]"}));
}

TEST(PlaceShared, RefusesMoreThanTheChipHas) {
  std::string text = with_replaced(two_buffers_in_turn, "2048", "65536");
  EXPECT_TRUE(refuses([&] { PassRun("place_shared", text); }, {"ir:7", "262144 bytes", "use smaller tiles"}));
}

/// `%low` and `%reused` are the same memory. `%own` is each thread's own element, and `%other` is another thread's.
std::string with_shared_buffers(const std::string& lines) {
  return cat(R"(kernel k
    warps=2 {
      #row = f32[64] <lanes 32:1@0 warps 2:32@0>
      %low = shared_buffer : shared f32[64]
      %high = shared_buffer offset=256 : shared f32[64]
      %reused = shared_buffer : shared f32[64]
      %own = iota : i64[64] distinct
      %other = subtract 63, %own : i64[64] distinct
      %ones = broadcast f32(1) : f32[64]
      %x = convert %ones : #row
      )",
             lines, "\n}");
}

PassRun barriers_after_a_store(const std::string& lines) {
  return {"insert_barriers", with_shared_buffers("store %low, %own, true, %x\n" + lines)};
}

TEST(InsertBarriers, SeparatesAStoreFromAnotherThreadsLoad) {
  PassRun run = barriers_after_a_store("%y = load %low, %other, true : #row");
  EXPECT_TRUE(run.gives({"store", "barrier", "load"}));
  EXPECT_TRUE(run.has(1, "barrier"));
}

TEST(InsertBarriers, SeparatesBuffersThatShareMemory) {
  EXPECT_TRUE(barriers_after_a_store("store %reused, %own, true, %x").gives({"store", "barrier", "store"}));
  EXPECT_TRUE(barriers_after_a_store("store %high, %other, true, %x").changes_nothing());
}

TEST(InsertBarriers, AddsNoneWhereEachThreadLoadsItsOwnElement) {
  EXPECT_TRUE(barriers_after_a_store("%y = load %low, %own, true : #row").changes_nothing());
}

TEST(InsertBarriers, AddsNoneWhereThereIsOne) {
  EXPECT_TRUE(barriers_after_a_store("barrier\n%y = load %low, %other, true : #row").changes_nothing());
}

TEST(InsertBarriers, SeparatesAnIterationFromTheNext) {
  PassRun run("insert_barriers", with_shared_buffers(R"(
      loop 0, 4 (%k: i64) {
        store %low, %own, true, %x
        %y = load %low, %other, true : #row
      })"));
  EXPECT_TRUE(run.gives({"loop", "barrier", "store", "barrier", "load"}));
}

}  // namespace
}  // namespace tegula
