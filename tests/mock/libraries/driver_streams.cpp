// The mock driver's streams, events and graphs.
#include <cstring>

#include "driver.h"

namespace tegula::mock {
namespace {

struct Event {
  int gpu;
  /// Where it was recorded.
  Stream* stream = nullptr;
  size_t position = 0;
  /// The mock's clock ticks once for each launch that runs.
  size_t time = 0;
};

/// Calls `use` with the stream that the handle stands for.
Result with_stream(Stream* handle, const std::function<void(Stream&)>& use) {
  if (resolve(handle) == nullptr) return invalid_context;
  use(*resolve(handle));
  return success;
}

}  // namespace

Stream* resolve(Stream* handle) {
  return handle != nullptr || current_context() == nullptr ? handle : &current_context()->default_stream;
}

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

Result cuStreamCreate(Stream** stream, unsigned) {
  if (current_context() == nullptr) return invalid_context;
  *stream = current_context()->streams.emplace_back(keep(Stream{current_gpu()}));
  return success;
}

Result cuStreamDestroy_v2(Stream*) { return success; }
Result cuStreamSynchronize(Stream* handle) { return with_stream(handle, &Stream::run_all); }

Result cuStreamGetCtx(Stream* handle, Context** context) {
  return with_stream(handle, [&](Stream& stream) { *context = &primary_context(stream.gpu); });
}

Result cuMemcpyAsync(void* to, const void* from, size_t bytes, Stream* handle) {
  return with_stream(handle, [&](Stream& stream) { stream.add([=] { std::memcpy(to, from, bytes); }); });
}

Result cuEventCreate(Event** event, unsigned) {
  if (current_context() == nullptr) return invalid_context;
  *event = keep(Event{current_gpu()});
  return success;
}

Result cuEventDestroy_v2(Event*) { return success; }

Result cuEventRecord(Event* event, Stream* handle) {
  Stream* stream = resolve(handle);
  if (stream == nullptr || stream->gpu != event->gpu) return invalid_handle;
  stream->add([event] { event->time = machine().launches.size(); });
  event->stream = stream;
  event->position = stream->queue.size();
  return success;
}

Result cuEventSynchronize(Event* event) {
  event->stream->run_until(event->position);
  return success;
}

Result cuStreamWaitEvent(Stream* handle, Event* event, unsigned) {
  return with_stream(handle, [&](Stream& stream) { stream.add([event] { cuEventSynchronize(event); }); });
}

Result cuEventElapsedTime(float* milliseconds, Event* start, Event* stop) {
  if (start->gpu != stop->gpu) return invalid_handle;
  *milliseconds = static_cast<float>(stop->time - start->time);
  return success;
}

Result cuThreadExchangeStreamCaptureMode(int*) { return success; }

Result cuStreamIsCapturing(Stream* handle, int* status) {
  return with_stream(handle, [&](Stream& stream) { *status = stream.capture ? 1 : 0; });
}

Result cuStreamBeginCapture_v2(Stream* stream, int) {
  stream->capture = std::make_shared<Graph>();
  return success;
}

Result cuStreamEndCapture(Stream* stream, Graph** graph) {
  *graph = keep(*stream->capture);
  stream->capture = nullptr;
  return success;
}

Result cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, uint64_t) {
  *instance = graph;
  return success;
}

Result cuGraphLaunch(Graph* instance, Stream* handle) {
  for (const Module* module : instance->modules) {
    if (!module->is_loaded) return invalid_handle;
  }
  return with_stream(handle, [&](Stream& stream) {
    for (const Work& work : instance->work) stream.add(work);
  });
}

Result cuGraphDestroy(Graph*) { return success; }
Result cuGraphExecDestroy(Graph*) { return success; }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tegula::mock
