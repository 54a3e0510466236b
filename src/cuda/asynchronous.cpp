#include "cuda/operations.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

std::string word(const std::string& value) { return cat("\"r\"(", value, ')'); }

/// The buffer and the offset are the operands from `first` on.
std::string shared_place(const Spelling& spelling, int first) {
  return word(spelling.helpers.shared_address(cat(spelling.operands[first], " + ", spelling.operands[first + 1])));
}

std::string box_copy(const Spelling& spelling) {
  const std::vector<std::string>& operands = spelling.operands;
  bool loads = spelling.op.code == Code::copy_box_in;
  int buffer = loads ? 0 : 1;
  std::vector<std::string> inputs{shared_place(spelling, buffer), cat("\"l\"(&", operands[buffer + 3], ')')},
      coordinates;
  if (loads) inputs.push_back(shared_place(spelling, 4));
  for (size_t i = loads ? 6 : 5; i < operands.size(); ++i) {
    coordinates.push_back(cat('%', inputs.size()));
    inputs.push_back(word(operands[i]));
  }
  std::string box = cat("[%1, {", joined(coordinates, ", "), "}]");
  bool multicasts = loads && spelling.op.attributes[0] != 0;
  if (multicasts) inputs.emplace_back("\"h\"(u16(3))");
  std::string rest =
      loads ? cat("shared::cluster.global.mbarrier::complete_tx::bytes", multicasts ? ".multicast::cluster" : "",
                  " [%0], ", box, ", [%2]", multicasts ? cat(", %", inputs.size() - 1) : "")
            : cat("global.shared::cta.bulk_group ", box, ", [%0]");
  return cat("if (", operands[buffer + 2], ") ",
             volatile_ptx(cat("cp.async.bulk.tensor.", coordinates.size(), "d.", rest), inputs));
}

std::string small_copy(const Spelling& spelling) {
  const std::vector<std::string>& operands = spelling.operands;
  int64_t bytes = spelling.op.attributes[0];
  return cat(
      "if (", operands[2], ") ",
      volatile_ptx(cat("cp.async.", bytes == vector_bytes ? "cg" : "ca", ".shared.global [%0], [%1], ", bytes, ", %2"),
                   {shared_place(spelling, 0), cat("\"l\"(", operands[3], " + ", operands[4], ')'),
                    word(cat(operands[5], " ? ", bytes, " : 0"))}));
}

/// It emits nothing, and keeps the C++ compiler from moving a value's uses across a wait.
std::string settle(const Spelling& spelling) {
  const Type& pack = spelling.function.type(spelling.op.result());
  ensure(!pack.shape.empty(), "only packs are settled");
  std::string type = type_name(pack), name = cat("settle", bytes_of(pack), holds_floats(pack) ? "f" : "");
  std::string hold =
      cat("asm volatile(\"\" : ", holds_floats(pack) ? "\"+f\"(v.w[i])" : "\"+r\"(((u32*)&v)[i])", " :: \"memory\");");
  return cat(
      spelling.helpers.define(name, cat(type, ' ', name, '(', type, " v) {\n  #pragma unroll\n  for (int i = 0; i < ",
                                        bytes_of(pack) / 4, "; ++i) ", hold, "\n  return v;\n}")),
      '(', spelling.operands[0], ')');
}

}  // namespace

std::string asynchronous_instruction(const Spelling& spelling) {
  static constexpr std::array commits{"wgmma.commit_group.sync.aligned", "cp.async.commit_group",
                                      "cp.async.bulk.commit_group"};
  static constexpr std::array waits{"wgmma.wait_group.sync.aligned ", "cp.async.wait_group ",
                                    "cp.async.bulk.wait_group.read "};
  const Op& op = spelling.op;
  switch (op.code) {
    case Code::commit: return volatile_ptx(commits[op.attributes[0]]);
    case Code::wait: return volatile_ptx(cat(waits[op.attributes[0]], op.attributes[1]));
    case Code::settle: return settle(spelling);
    case Code::proxy_fence: return volatile_ptx("fence.proxy.async.shared::cta");
    case Code::copy_async: return small_copy(spelling);
    case Code::copy_box_in:
    case Code::copy_box_out: return box_copy(spelling);
    default: internal_error(cat(op.code, " has no instruction"));
  }
}

}  // namespace tegula::cuda
