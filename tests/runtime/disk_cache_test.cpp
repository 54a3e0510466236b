#include "runtime/disk_cache.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "testing.h"

namespace tegula {
namespace {

namespace fs = std::filesystem;

class DiskCache : public testing::Test {
 protected:
  void SetUp() override {
    if (!cuda::has_nvrtc()) GTEST_SKIP() << "no NVRTC";
    setenv("TEGULA_CACHE_DIR", folder.path().c_str(), 1);
  }
  void TearDown() override { setenv("TEGULA_CACHE_DIR", usual.c_str(), 1); }

  /// The PTX of a kernel that stores a constant.
  static std::string ptx_storing(int value) {
    return Kernel([](Tensor y, int constant) { store(whole(y), constant); }).explain(meta({1}, i32), value).ptx();
  }

  std::vector<fs::path> entries() const { return {fs::directory_iterator(folder.path() + "/v1"), {}}; }

  TemporaryFolder folder;
  std::string usual = runtime::cache_folder();
};

TEST_F(DiskCache, ServesASecondCompilation) {
  std::string first = ptx_storing(1);
  ASSERT_EQ(entries().size(), 1U);
  fs::file_time_type long_ago = fs::last_write_time(entries()[0]) - std::chrono::hours(1);
  fs::last_write_time(entries()[0], long_ago);
  EXPECT_EQ(ptx_storing(1), first);
  EXPECT_EQ(fs::last_write_time(entries()[0]), long_ago);
}

TEST_F(DiskCache, IsNeverStale) {
  EXPECT_TRUE(contains(ptx_storing(12345), "12345"));
  EXPECT_TRUE(contains(ptx_storing(54321), "54321"));
}

TEST_F(DiskCache, SurvivesManyProcessesAndADamagedEntry) {
  std::array<pid_t, 8> children{};
  for (pid_t& child : children) {
    child = fork();
    if (child == 0) _exit(count_of(ptx_storing(777), "777") > 0 ? 0 : 1);
  }
  for (pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  ASSERT_EQ(entries().size(), 1U);
  uintmax_t whole_size = fs::file_size(entries()[0]);
  for (uintmax_t size : {uintmax_t{0}, whole_size / 2, whole_size - 50}) {
    fs::resize_file(entries()[0], size);
    EXPECT_TRUE(contains(ptx_storing(777), "777"));
    EXPECT_GT(fs::file_size(entries()[0]), size);
  }
}

TEST_F(DiskCache, IsDoneWithoutIfItCannotBeWritten) {
  setenv("TEGULA_CACHE_DIR", "/dev/null/cache", 1);
  EXPECT_TRUE(contains(ptx_storing(999), "999"));
}

}  // namespace
}  // namespace tegula
