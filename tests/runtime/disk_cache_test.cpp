#include "runtime/disk_cache.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "testing.h"

namespace tegula {
namespace {

namespace fs = std::filesystem;

class DiskCache : public testing::Test {
 protected:
  void SetUp() override { setenv("TEGULA_CACHE_DIR", folder.path().c_str(), 1); }
  void TearDown() override {
    setenv("TEGULA_CACHE_DIR", usual.c_str(), 1);
    unsetenv("TEGULA_CACHE_MB");
  }

  static bool holds(const std::string& key) { return !runtime::read_cached(key, 1).empty(); }

  /// The wait status of a process that runs `work`, and exits with 0 if that gives true.
  static int in_child(const std::function<bool()>& work) {
    pid_t child = fork();
    if (child == 0) _exit(work() ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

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
  fs::create_hard_link(entries()[0], folder.path() + "/same");
  EXPECT_EQ(ptx_storing(1), first);
  EXPECT_TRUE(fs::equivalent(entries()[0], folder.path() + "/same"));
}

TEST_F(DiskCache, KnowsTheRegistersOfAKernelThatItCompilesAgain) {
  std::string source = Kernel([](Tensor y) { store(whole(y), 5); }).explain(meta({1}, i32)).cuda();
  for (int round = 0; round < 2; ++round) {
    EXPECT_GT(resources_of(runtime::compile_cached(source, ir::Target::hopper())).registers, 0);
    fs::remove(entries()[0]);
  }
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

TEST_F(DiskCache, SurvivesAKillDuringAWriteAndAFullDisk) {
  runtime::write_cached("key", {"old"});
  // Past this size, a write either kills the process or fails, as on a full disk.
  for (auto reaction : {SIG_DFL, SIG_IGN}) {
    int status = in_child([&] {
      rlimit small{4096, 4096}, none{0, 0};
      setrlimit(RLIMIT_FSIZE, &small);
      setrlimit(RLIMIT_CORE, &none);
      std::signal(SIGXFSZ, reaction);
      runtime::write_cached("key", {std::string(100000, 'x')});
      return true;
    });
    EXPECT_EQ(WIFSIGNALED(status), reaction == SIG_DFL);
    EXPECT_EQ(runtime::read_cached("key", 1), std::vector<std::string>{"old"});
    EXPECT_EQ(entries().size(), 2U) << "only the killed one leaves a piece behind";
  }
  setenv("TEGULA_CACHE_MB", "0", 1);
  runtime::write_cached("key", {"new"});
  EXPECT_TRUE(entries().empty());
}

TEST_F(DiskCache, DropsWhatHasGoneUnusedForLongest) {
  setenv("TEGULA_CACHE_MB", "1", 1);
  std::string third(330000, 'x');
  for (const char* key : {"a", "b", "c"}) {
    runtime::write_cached(key, {third});
    for (const fs::path& entry : entries())
      fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::minutes(1));
  }
  EXPECT_TRUE(holds("a"));
  runtime::write_cached("d", {third});
  EXPECT_TRUE(holds("a") && !holds("b") && holds("c") && holds("d"));
  setenv("TEGULA_CACHE_MB", "1GB", 1);
  EXPECT_TRUE(refuses([] { runtime::write_cached("e", {}); }, {"TEGULA_CACHE_MB", "1GB"}));
}

TEST_F(DiskCache, DropsOnlyItsOwnFiles) {
  runtime::write_cached("a", {"old"});
  fs::path notes = entries()[0].parent_path() / "notes.txt";
  std::ofstream(notes) << "mine";
  setenv("TEGULA_CACHE_MB", "0", 1);
  runtime::write_cached("b", {"new"});
  EXPECT_EQ(entries(), std::vector{notes});
}

TEST_F(DiskCache, IsPrivateAndRefusedIfOthersCanWriteIt) {
  runtime::write_cached("key", {"code"});
  for (const fs::path& path : {fs::path(folder.path()), fs::path(folder.path()) / "v1", entries()[0]}) {
    fs::perms usual_rights = fs::status(path).permissions();
    EXPECT_EQ(usual_rights & (fs::perms::group_all | fs::perms::others_all), fs::perms::none);
    for (fs::perms right : {fs::perms::group_write, fs::perms::others_write}) {
      fs::permissions(path, usual_rights | right);
      EXPECT_FALSE(holds("key")) << path;
      EXPECT_EQ(runtime::describe_cache().starts_with("not used"), fs::is_directory(path));
    }
    fs::permissions(path, usual_rights);
  }
  EXPECT_TRUE(holds("key"));
}

TEST_F(DiskCache, IsDoneWithoutInAHomeThatIsReadOnly) {
  fs::permissions(folder.path(), static_cast<fs::perms>(0555));
  EXPECT_EQ(in_child([&] {
              constexpr uid_t nobody = 65534;
              if (geteuid() == 0 && setuid(nobody) != 0) return false;
              unsetenv("TEGULA_CACHE_DIR");
              unsetenv("XDG_CACHE_HOME");
              setenv("HOME", folder.path().c_str(), 1);
              runtime::write_cached("key", {"code"});
              return !holds("key") && count_of(runtime::describe_cache(), "cannot be made") == 1;
            }),
            0);
}

TEST_F(DiskCache, ServesManyThreadsAndOneKernel) {
  Kernel kernel([](Tensor y, int constant) { store(whole(y), constant); });
  std::array<bool, 6> are_right{};
  std::vector<std::jthread> threads;
  threads.reserve(are_right.size());
  for (int number = 0; number < std::ssize(are_right); ++number) {
    threads.emplace_back([&, number] {
      Array y = Array::zeros({1}, i32, number < 4 ? Device::cpu() : Device::sim());
      kernel(y, number % 2);
      runtime::write_cached("shared", {std::string(10000, static_cast<char>('a' + number))});
      std::string seen = runtime::read_cached("shared", 1).at(0);
      are_right[number] = y.to_vector<int>()[0] == number % 2 && seen == std::string(10000, seen[0]);
    });
  }
  threads.clear();
  EXPECT_EQ(std::count(are_right.begin(), are_right.end(), true), 6);
}

TEST_F(DiskCache, IsDoneWithoutIfItCannotBeWritten) {
  setenv("TEGULA_CACHE_DIR", "/dev/null/cache", 1);
  EXPECT_TRUE(contains(ptx_storing(999), "999"));
}

}  // namespace
}  // namespace tegula
