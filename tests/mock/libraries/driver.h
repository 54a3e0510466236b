// The objects of the mock of libcuda.so.1. It keeps cuda.h's rules about contexts, and shares no line with Tegula's own
// declarations. Its devices' memory is the host's.
//
// Streams are lazy: queued work runs only when something waits for it, so a missing wait gives a wrong result. Every
// kernel does the same thing, whatever its source says: it adds 1 to the first float of its first argument.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "machine.h"

namespace tegula::mock {

enum Result {
  success = 0,
  invalid_value = 1,
  not_initialised = 3,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  invalid_handle = 400,
};

using Work = std::function<void()>;

struct Graph {
  std::vector<Work> work;
  std::vector<const struct Module*> modules;
};

struct Stream {
  int gpu;
  std::vector<Work> queue = {};
  size_t done = 0;
  /// Where its work goes instead, during a capture.
  std::shared_ptr<Graph> capture = nullptr;

  void add(const Work& work) { (capture ? capture->work : queue).push_back(work); }
  void run_until(size_t position) {
    while (done < position) queue[done++]();
  }
  void run_all() { run_until(queue.size()); }
};

struct Context {
  int gpu;
  Stream default_stream;
  std::vector<Stream*> streams = {};

  void run_all() {
    for (Stream* stream : streams) stream->run_all();
    default_stream.run_all();
  }
};

/// Also its one function. One that is loaded as a library belongs to no GPU.
struct Module {
  int gpu;
  std::string code;
  bool is_loaded = true;
  /// How much shared memory a launch may ask for on each GPU.
  std::vector<int> shared_bytes = std::vector<int>(machine().chips.size(), 48 << 10);
};

/// Held by the calls that loading a kernel makes, where they change the machine.
inline std::mutex loading;

/// That of this thread, or null.
Context*& current_context();
Context& primary_context(int gpu);
/// The null handle stands for the current context's default stream. Null if there is no context either.
Stream* resolve(Stream* handle);
/// The GPU whose memory holds this address, or -1.
int owner_of(const void* address);

/// An object that stays for good, so that the mock can tell when a dead handle is used.
template <class Object>
Object* keep(Object object) {
  static auto& all = *new std::vector<std::unique_ptr<Object>>;
  return all.emplace_back(std::make_unique<Object>(std::move(object))).get();
}

}  // namespace tegula::mock
