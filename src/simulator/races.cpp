#include "simulator/races.h"

namespace tegula::simulator {

History::Cell& History::cell(int64_t place) {
  std::unique_ptr<Page>& page = pages_[floor_div(place, page_cells)];
  if (!page) page = std::make_unique<Page>();
  return (*page)[floor_mod(place, page_cells)];
}

std::optional<Event> History::read(int64_t place, const Event& event) {
  Cell& past = cell(place);
  if (!past.write.happens_before(event)) return past.write;
  past.reads[past.reads[0].happens_before(event) ? 0 : 1] = event;
  return std::nullopt;
}

std::optional<Event> History::write(int64_t place, const Event& event, bool changes_value) {
  Cell& past = cell(place);
  for (const Event& read : past.reads) {
    if (!read.happens_before(event)) return read;
  }
  if (past.write.happens_before(event)) {
    past.write = event;
  } else if (changes_value) {
    return past.write;
  }
  return std::nullopt;
}

}  // namespace tegula::simulator
