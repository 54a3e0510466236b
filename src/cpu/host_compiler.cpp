#include "cpu/host_compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/files.h"
#include "support/text.h"

namespace tegula::cpu {
namespace {

namespace fs = std::filesystem;

const std::vector<std::string>& options() {
  static const std::vector<std::string> all{
      "-std=c++17", "-O3",   "-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-fno-exceptions",
      "-w",         "-pipe", "-fPIC",   "-shared",         "-nostdlib"};
  return all;
}

/// Ways to ask for this processor's own instructions, the usual one first. GCC on POWER and older Clangs on ARM take
/// only the second. The last asks for nothing, which every compiler takes.
constexpr std::array processor_options{"-march=native", "-mcpu=native", ""};

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return access(name.c_str(), X_OK) == 0 ? name : "";
  std::istringstream folders(environment("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty() && access(cat(folder, '/', name).c_str(), X_OK) == 0) return cat(folder, '/', name);
  }
  return "";
}

std::string find_compiler() {
  if (std::string chosen = environment("TEGULA_CXX"); !chosen.empty()) return find_program(chosen);
  for (const std::string& name : {environment("CXX"), std::string("c++"), std::string("g++"), std::string("clang++")}) {
    if (std::string path = name.empty() ? "" : find_program(name); !path.empty()) return path;
  }
  return "";
}

/// Returns whether it succeeded. All that it prints goes to `log`.
bool run_program(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int failure = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ), status = 0;
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) fail("cannot start ", command[0], ": ", std::generic_category().message(failure));
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

}  // namespace

const std::string& host_compiler() {
  static const std::string path = find_compiler();
  return path;
}

std::string host_identity() {
  static const std::string identity = [] {
    std::error_code ignored;
    fs::path program = fs::canonical(host_compiler(), ignored);
    std::ifstream processors("/proc/cpuinfo");
    std::string features;
    while (std::getline(processors, features) && !features.starts_with("flags") && !features.starts_with("Features"))
      continue;
    return cat(program.string(), ' ', fs::last_write_time(program, ignored).time_since_epoch().count(), ' ',
               joined(options(), " "), ' ', processor_options[0], ' ', features);
  }();
  return identity;
}

std::string compile_library(const std::string& source, bool optimises) {
  TemporaryFolder folder;
  std::string input = folder.path() + "/kernel.cpp", output = folder.path() + "/kernel.so",
              log = folder.path() + "/log";
  replace_file(input, {source});
  // Try each option on the kernel itself. Unlike a separate probe, that costs nothing when the first option works.
  static std::atomic<size_t> known_to_work = 0;
  for (size_t choice = known_to_work; choice < processor_options.size(); ++choice) {
    std::vector<std::string> command = options();
    command.insert(command.begin(), host_compiler());
    if (*processor_options[choice] != '\0') command.emplace_back(processor_options[choice]);
    if (!optimises) command.emplace_back("-O0");
    command.insert(command.end(), {input, "-o", output, "-lm", "-lgcc"});
    if (!run_program(command, log)) continue;
    known_to_work = choice;
    return InputFile(output).read(SIZE_MAX);
  }
  fail(host_compiler(), " could not compile a kernel for the CPU:\n", InputFile(log).read(4096));
}

std::shared_ptr<void> load_symbol(const std::string& library, const char* name) {
  TemporaryFolder folder;
  std::string path = folder.path() + "/kernel.so";
  replace_file(path, {library});
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    fail("cannot load a kernel for the CPU (", dlerror(), "); TMPDIR must name a folder whose files may run");
  return {std::shared_ptr<void>(handle, dlclose), dlsym(handle, name)};
}

}  // namespace tegula::cpu
