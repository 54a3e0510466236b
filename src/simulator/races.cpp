#include "simulator/races.h"

namespace tegula::simulator {

History::Cell& History::cell(int64_t place) {
  int64_t number = floor_div(place, page_cells);
  if (recent_page_ == nullptr || number != recent_number_) {
    std::unique_ptr<Page>& page = pages_[recent_number_ = number];
    if (!page) page = std::make_unique<Page>();
    recent_page_ = page.get();
  }
  return (*recent_page_)[floor_mod(place, page_cells)];
}

// Keeps the list short. With no fences, an event of an earlier cluster races with any later conflicting access, so one
// is enough. So are two threads of one agent, since any later access is by a different thread from at least one of
// them.
void History::CompatibleAccesses::add(const Moment& now, bool orders_clusters) {
  if (!orders_clusters && !events.empty() && events[0].cluster != now.event.cluster) return events.resize(1);
  std::erase_if(events, [&](const Event& earlier) { return now.follows(earlier); });
  auto is_alike = [&](const Event& other) {
    return other.cluster == now.event.cluster && other.agent == now.event.agent;
  };
  if (std::count_if(events.begin(), events.end(), is_alike) < 2) events.push_back(now.event);
}

const Event* History::CompatibleAccesses::racing_with(const Moment& now) const {
  for (const Event& earlier : events) {
    if (!now.follows(earlier)) return &earlier;
  }
  return nullptr;
}

const Event* History::read(int64_t place, const Moment& now) {
  Cell& past = cell(place);
  past.reads.add(now, orders_clusters_);
  return now.follows(past.write) ? past.updates.racing_with(now) : &past.write;
}

const Event* History::update(int64_t place, const Moment& now) {
  Cell& past = cell(place);
  past.updates.add(now, orders_clusters_);
  return now.follows(past.write) ? past.reads.racing_with(now) : &past.write;
}

const Event* History::write(int64_t place, const Moment& now, bool changes_value) {
  Cell& past = cell(place);
  for (CompatibleAccesses* crowd : {&past.reads, &past.updates}) {
    if (const Event* other = crowd->racing_with(now)) return other;
    crowd->events.clear();
  }
  if (!now.follows(past.write)) return changes_value ? &past.write : nullptr;
  past.write = now.event;
  return nullptr;
}

}  // namespace tegula::simulator
