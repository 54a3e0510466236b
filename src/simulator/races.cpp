#include "simulator/races.h"

namespace tegula::simulator {

History::Cell& History::cell(int64_t place) {
  std::unique_ptr<Page>& page = pages_[floor_div(place, page_cells)];
  if (!page) page = std::make_unique<Page>();
  return (*page)[floor_mod(place, page_cells)];
}

std::optional<Event> History::Crowd::racing_with(const Event& event) const {
  for (const Event& earlier : events) {
    if (!earlier.happens_before(event)) return earlier;
  }
  return std::nullopt;
}

std::optional<Event> History::read(int64_t place, const Event& event) {
  Cell& past = cell(place);
  past.reads.add(event);
  return past.write.happens_before(event) ? past.updates.racing_with(event) : past.write;
}

std::optional<Event> History::update(int64_t place, const Event& event) {
  Cell& past = cell(place);
  past.updates.add(event);
  return past.write.happens_before(event) ? past.reads.racing_with(event) : past.write;
}

std::optional<Event> History::write(int64_t place, const Event& event, bool changes_value) {
  Cell& past = cell(place);
  for (const Crowd* crowd : {&past.reads, &past.updates}) {
    if (std::optional<Event> other = crowd->racing_with(event)) return other;
  }
  if (past.write.happens_before(event)) {
    past.write = event;
  } else if (changes_value) {
    return past.write;
  }
  return std::nullopt;
}

}  // namespace tegula::simulator
