// A mock of libnvrtc.so, built once for each of several versions. Its "machine code" is a line of text that names the
// version and the chip, which the mock driver reads.
#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

namespace {

struct Program {
  std::string code, log;
};

/// Of the real 12.8 and 13.0.
std::vector<int> known_chips() {
  if (MOCK_MAJOR == 12) return {75, 80, 86, 87, 89, 90, 100, 101, 120};
  return {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
}

int give_size(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return 0;
}

int give_text(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = MOCK_MAJOR;
  *minor = MOCK_MINOR;
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = static_cast<int>(known_chips().size());
  return 0;
}

int nvrtcGetSupportedArchs(int* chips) {
  std::ranges::copy(known_chips(), chips);
  return 0;
}

int nvrtcCreateProgram(Program** program, const char*, const char*, int, const char* const*, const char* const*) {
  *program = new Program;
  return 0;
}

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  for (const std::string& option : std::vector<std::string>(options, options + count)) {
    if (!option.starts_with("--gpu-architecture=")) continue;
    std::string chip = option.substr(option.find("sm_"));
    if (std::ranges::count(known_chips(), std::stoi(chip.substr(3))) == 0) break;
    program->code = "NVRTC " + std::to_string(MOCK_MAJOR) + '.' + std::to_string(MOCK_MINOR) + " for " + chip;
    return 0;
  }
  program->log = "invalid value for --gpu-architecture";
  return 1;
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) { return give_size(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* to) { return give_text(program->log, to); }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return give_size(program->code, size); }
int nvrtcGetCUBIN(Program* program, char* to) { return give_text(program->code, to); }
int nvrtcGetPTXSize(Program* program, size_t* size) { return give_size(program->code, size); }
int nvrtcGetPTX(Program* program, char* to) { return give_text(program->code, to); }
}
// NOLINTEND(readability-identifier-naming)
