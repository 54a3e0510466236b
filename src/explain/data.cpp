// A Report as JSON, and the page that shows it.
#include <algorithm>

#include "explain/assessment.h"
#include "explain/listing.h"
#include "explain/wording.h"
#include "ir/fragments.h"
#include "ir/printer.h"
#include "page.h"
#include "passes/analysis/shared_packing.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula {
namespace {

using namespace ir;
using detail::Assessment;
using detail::Explanation;

constexpr int data_version = 1;

Json place_data(SourceLine where) { return Json::object({{"file", where.file}, {"line", where.line}}); }
Json shape_data(const Shape& shape) { return Json::List(shape.begin(), shape.end()); }

Json layout_data(const Distribution& distribution) {
  auto digits = [&](Level level) {
    return Json::list_of(distribution.digits()[level], [](const Digit& digit) {
      return Json::object(
          {{"extent", digit.extent}, {"axis", digit.copies() ? Json() : digit.axis}, {"step", digit.stride}});
    });
  };
  return Json::object({{"shape", shape_data(distribution.shape())},
                       {"text", to_string(distribution)},
                       {"registers", digits(Level::registers)},
                       {"lanes", digits(Level::lanes)},
                       {"warps", digits(Level::warps)},
                       {"blocks", digits(Level::blocks)}});
}

/// Addresses are relative to the cache line that holds the lowest, so that they do not depend on where an array happens
/// to lie.
Json request_data(const simulator::Request& request) {
  constexpr int64_t line_bytes = 128;
  int64_t lowest = INT64_MAX;
  for (const std::optional<int64_t>& address : request.addresses)
    lowest = std::min(lowest, address.value_or(INT64_MAX));
  lowest -= floor_mod(lowest, line_bytes);
  return Json::object(
      {{"bytes", request.bytes}, {"addresses", Json::list_of(request.addresses, [&](std::optional<int64_t> address) {
                                    return address ? Json(*address - lowest) : Json();
                                  })}});
}

Json access_data(const detail::AccessSummary& access) {
  bool ran = access.was_counted();
  return Json::object(
      {{"place", place_data(access.where)},
       {"name", access.name()},
       {"space", to_string(access.space)},
       {"tile", access.tile()},
       {"by_copy_engine", access.by_tma},
       {"vector_bytes", access.by_tma ? Json() : access.vector_bytes},
       {"sector_efficiency", ran && access.space == Space::global ? access.sector_efficiency() : Json()},
       {"requests", access.requests},
       {"bytes", access.bytes},
       {"bank_conflicts", ran && access.space == Space::shared ? access.bank_conflicts : Json()},
       {"first_request", ran && access.first_request ? request_data(*access.first_request) : Json()}});
}

const char* purpose_of(const Function& tiles, const Op& buffer) {
  for (const Op* init : find_all(tiles.body, Code::mbarrier_init)) {
    if (init->as<MbarrierInit>().buffer == buffer.result()) return "mbarriers";
  }
  if (buffer.as<SharedBuffer>().alignment == swizzle_period) return "stages";
  return buffer.as<SharedBuffer>().sharing == Sharing::declared ? "shared()" : "conversion";
}

Json buffers_data(const Function& tiles) {
  return Json::list_of(find_all(tiles.body, Code::shared_buffer), [&](const Op* buffer) {
    return Json::object({{"place", place_data(buffer->where)},
                         {"purpose", purpose_of(tiles, *buffer)},
                         {"offset", buffer->as<SharedBuffer>().offset},
                         {"bytes", passes::buffer_bytes(tiles, *buffer)}});
  });
}

Json roles_data(const Function& threads) {
  Json consumer_registers, producer_registers;
  for (const Op* op : find_all(threads.body, Code::setmaxnreg)) {
    auto [registers, increases] = op->as<SetMaxRegisters>();
    (increases ? consumer_registers : producer_registers) = registers;
  }
  auto role = [](int first, int count, const char* task, const Json& own) {
    return Json::object({{"first_warp", first}, {"warps", count}, {"task", task}, {"registers", own}});
  };
  if (threads.schedule.producer_warps == 0)
    return Json::List{role(0, threads.body.warps, "load, compute and store", {})};
  return Json::List{
      role(0, threads.body.warps, threads.schedule.ping_pong ? "compute and store, in ping-pong" : "compute and store",
           consumer_registers),
      role(threads.body.warps, threads.schedule.producer_warps, "start the copies that fill the stages",
           producer_registers)};
}

Json launch_data(const Explanation& explanation, const Assessment& assessment) {
  const Function& threads = explanation.compiled.threads;
  const auto& [used, fit] = std::tie(assessment.resources, assessment.occupancy);
  return Json::object(
      {{"indices", explanation.blocks},
       {"cluster", threads.cluster_size()},
       {"threads", threads.launched_warps() * warp_size},
       {"persistent", threads.schedule.is_persistent},
       {"shared_bytes", threads.schedule.shared_bytes},
       {"registers", used ? used->registers : Json()},
       {"spilled_bytes", used ? used->spilled_bytes : Json()},
       {"resident_blocks", fit ? fit->blocks : Json()},
       {"limited_by", fit ? fit->limit : Json()},
       {"occupancy", fit ? 1.0 * fit->blocks * threads.launched_warps() / explanation.target.resident_warps : Json()}});
}

Json roofline_data(const Explanation& explanation, const detail::Roofline& roofline) {
  return Json::object({{"card", explanation.target.card.name},
                       {"bytes", explanation.workload.bytes},
                       {"operations", roofline.operations},
                       {"peak_bytes", explanation.target.card.bytes},
                       {"peak_operations", roofline.peak},
                       {"bound", roofline.is_memory_bound() ? "memory" : "arithmetic"},
                       {"least_seconds", roofline.least_seconds()}});
}

Json kernel_data(const Report& report) {
  const Explanation& explanation = Explanation::of(report);
  const passes::Compiled& compiled = explanation.compiled;
  Assessment assessment(explanation);
  auto finding = [](const detail::Finding& each) {
    return Json::object({{"place", place_data(each.where)},
                         {"kind", each.kind},
                         {"problem", each.problem},
                         {"advice", each.advice},
                         {"seconds", each.seconds}});
  };
  auto remark = [](const Remark& each) {
    return Json::object({{"place", place_data(each.where)}, {"pass", each.pass}, {"text", each.text}});
  };
  auto warning = [](const Warning& each) {
    return Json::object({{"place", place_data(each.where)}, {"text", each.text}});
  };
  auto tile = [](const detail::LaidOutTile& each) {
    return Json::object({{"place", place_data(each.where)},
                         {"dtype", to_string(each.dtype)},
                         {"layout", layout_data(each.distribution)}});
  };
  auto conversion = [](const passes::ConversionNote& each) {
    return Json::object({{"place", place_data(each.where)},
                         {"dtype", to_string(each.dtype)},
                         {"purpose", each.purpose},
                         {"method", detail::method_of(each)},
                         {"from", layout_data(each.from)},
                         {"to", layout_data(each.to)}});
  };
  auto dot = [](const passes::DotNote& each) {
    return Json::object({{"place", place_data(each.where)},
                         {"tile", describe(each.dtype, each.accumulator.shape())},
                         {"unit", detail::unit_of(each)},
                         {"operands", Json::List{detail::source_of(each, 0), detail::source_of(each, 1)}},
                         {"hindrance", each.why_not_wgmma}});
  };
  return Json::object({{"call", explanation.call},
                       {"target", explanation.target.name},
                       {"findings", Json::list_of(assessment.findings, finding)},
                       {"warnings", Json::list_of(compiled.threads.warnings, warning)},
                       {"remarks", Json::list_of(compiled.threads.remarks, remark)},
                       {"launch", launch_data(explanation, assessment)},
                       {"roofline", roofline_data(explanation, assessment.roofline)},
                       {"source", detail::source_listing(compiled.tiles)},
                       {"tiles", Json::list_of(detail::tiles_of(explanation), tile)},
                       {"accesses", Json::list_of(explanation.accesses, access_data)},
                       {"conversions", Json::list_of(compiled.conversions, conversion)},
                       {"buffers", buffers_data(compiled.tiles)},
                       {"products", Json::list_of(compiled.dots, dot)},
                       {"roles", roles_data(compiled.threads)},
                       {"cuda", report.cuda()}});
}

}  // namespace

std::string to_json(const std::vector<Report>& reports) {
  return Json::object({{"version", data_version}, {"kernels", Json::list_of(reports, kernel_data)}}).text() + '\n';
}

std::string to_html(const std::vector<Report>& reports) { return cat(page_start, to_json(reports), page_end); }

}  // namespace tegula
