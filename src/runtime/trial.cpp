#include "runtime/trial.h"

#include <algorithm>

#include "runtime/streams.h"

namespace tegula::runtime {

double time_on_copies(const Program& program, Call call, const Stream& stream) {
  detail::check_stream(stream, call.device);
  constexpr int runs = 7;
  constexpr int64_t alignment = 256;
  // A default stream stands for every GPU in use, so tie it to this one for the timing events.
  Stream timed = detail::StreamAccess::on_device(stream, call.device);
  std::vector<std::pair<Array, Array>> originals_and_copies;
  for (size_t written : program.written()) {
    ir::ArgumentValue& value = call.arguments.values[written];
    int64_t before = -value.begin * value.element_bytes, bytes = (value.end - value.begin) * value.element_bytes;
    Array original = Array::wrap(value.data - before, u8, {bytes}, call.device);
    // The copy is aligned just as the original is.
    int64_t shift = reinterpret_cast<int64_t>(original.data()) % alignment;
    Array copied = Array::empty({shift + bytes}, u8, call.device).narrow(0, shift, bytes);
    value.data = static_cast<char*>(copied.data()) + before;
    originals_and_copies.emplace_back(original, copied);
  }
  std::vector<std::pair<Event, Event>> events;
  for (int run = 0; run < runs; ++run) {
    for (const auto& [original, copied] : originals_and_copies) copy(original, copied, timed);
    Event start = timed.record();
    program.run(call, timed);
    events.emplace_back(start, timed.record());
  }
  std::vector<double> seconds;
  seconds.reserve(runs);
  for (const auto& [start, stop] : events) seconds.push_back(stop.seconds_since(start));
  std::sort(seconds.begin(), seconds.end());
  return seconds[runs / 2];
}

}  // namespace tegula::runtime
