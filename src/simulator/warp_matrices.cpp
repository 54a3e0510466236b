// The tensor cores, from their raw operands: registers, and descriptors of shared memory. This is written from PTX's
// definitions, independently of the compiler's layouts. tests/simulator/instructions_test.cpp checks it against a real
// chip.
#include <cmath>
#include <cstring>

#include "simulator/counters.h"
#include "simulator/warp.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::simulator {
namespace {

using namespace ir;

constexpr int depth_bytes = 32;

double element_value(const void* address, DType dtype) {
  uint32_t bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  if (dtype == i8) return static_cast<int8_t>(bits);
  return dtype == f32 ? std::bit_cast<float>(bits & 0xffffe000) : float_from_narrow(bits, dtype);
}

}  // namespace

uint32_t Warp::word(Value pack, int index, int lane) { return registers(pack)[index / 2][lane] >> 32 * (index % 2); }

void Warp::set_word(Value pack, int index, int lane, uint32_t bits) {
  uint64_t& both = registers(pack)[index / 2][lane];
  both = index % 2 == 0 ? (both & ~uint64_t{UINT32_MAX}) | bits : (both & UINT32_MAX) | uint64_t{bits} << 32;
}

// Lane 8m + r names row r of matrix m. Word m of lane 4r + c holds that row's 16-bit elements 2c and 2c + 1.
void Warp::move_matrices(const Op& op) {
  Access parts(op);
  Memory& memory = launch_.memory;
  Place place = memory.place_of(parts.memory, rank_, 0);
  bool transposes = parts.writes ? op.as<Write>().transposes : op.as<Read>().transposes;
  std::array<std::array<uint16_t, 8>, warp_size> rows{};
  LaneAddresses addresses{};
  for (int lane = 0; lane < warp_size; ++lane) {
    int64_t offset = integer(parts.offsets, lane) + parts.displacement;
    addresses[lane] = place.address + offset * place.element_bytes;
    if (launch_.dry) continue;
    memory.check_alignment(moment(op, lane).event, place, offset, vector_bytes);
    for (int i = 0; parts.writes && i < 8; ++i) {
      int row = transposes ? i : lane % 8, column = transposes ? lane % 8 : i;
      rows[lane][i] = word(parts.data, lane / 8, 4 * row + column / 2) >> 16 * (column % 2);
    }
    int count = vector_bytes / place.element_bytes;
    if (parts.writes) {
      memory.write(moment(op, lane), place, offset, count, &rows[lane]);
    } else {
      memory.read(moment(op, lane), place, offset, count, &rows[lane]);
    }
  }
  count(op, Space::shared, addresses, all_lanes, vector_bytes);
  for (int lane = 0; !parts.writes && lane < warp_size; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      auto element = [&](int column) -> uint32_t {
        return transposes ? rows[8 * matrix + column][lane / 4] : rows[8 * matrix + lane / 4][column];
      };
      set_word(parts.data, matrix, lane, element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16);
    }
  }
}

// A lane's words step first through the groups of eight rows, then to the second half of the depth.
Matrix Warp::matrix_in_registers(Value pack, int rows) {
  DType dtype = function_.dtype(pack);
  int size = size_of(dtype), eights = rows / 8;
  Matrix matrix(rows * depth_bytes / size);
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int index = 0; index < 2 * eights; ++index) {
      int row = lane / 4 + index % eights * 8, first_byte = lane % 4 * 4 + index / eights * 16;
      for (int byte = 0; byte < 4; byte += size) {
        uint32_t bits = word(pack, index, lane) >> 8 * byte;
        matrix[(row * depth_bytes + first_byte + byte) / size] = element_value(&bits, dtype);
      }
    }
  }
  return matrix;
}

Matrix Warp::matrix_in_shared(const Op& op, const SharedOperand& operand, int first_row, int rows) {
  uint64_t descriptor = (*registers(operand.descriptor))[0];
  auto field = [&](int bit) { return static_cast<int64_t>(descriptor >> bit & 0x3fff) * 16; };
  if (descriptor >> 62 == 0) fail_at(op.where, "the simulator takes only swizzled matrix descriptors");
  int64_t row_bytes = 256 >> (descriptor >> 62);
  DType dtype = operand.dtype;
  int size = size_of(dtype), depth = depth_bytes / size, chunk = vector_bytes / size;
  bool is_transposed = operand.is_transposed;
  Place shared = launch_.memory.whole_shared(rank_, size);
  Matrix matrix(size_t{1} * rows * depth);
  for (int row = 0; row < rows; row += is_transposed ? chunk : 1) {
    for (int k = 0; k < depth; k += is_transposed ? 1 : chunk) {
      int64_t line = is_transposed ? k : first_row + row, byte = int64_t{is_transposed ? first_row + row : k} * size;
      int64_t address =
          field(0) + line / 8 * field(32) + line % 8 * row_bytes + byte / row_bytes * field(16) + byte % row_bytes;
      std::array<char, vector_bytes> bytes{};
      launch_.memory.read(queued(op, 0, Queue::wgmma), shared, swizzled_address(address, row_bytes) / size, chunk,
                          bytes.data());
      for (int i = 0; i < chunk; ++i)
        matrix[row * depth + k + i * (is_transposed ? depth : 1)] = element_value(&bytes[size_t{1} * i * size], dtype);
    }
  }
  return matrix;
}

void Warp::require_finished(const Op& user, Value value) const {
  if (wgmma_states_[value.id].group <= clock_[agent_of(Queue::wgmma)]) return;
  fail_at(user.where, "warp ", number(), " of block ", block(), " uses a product with no wait for the tensor cores");
}

void Warp::mma(const Op& op) {
  if (launch_.dry) return;
  auto [a, b, accumulator] = op.as<Mma>();
  if (function_.dtype(a) == f64) return wide_mma(op);
  multiply(op.result(), matrix_in_registers(a, 16), matrix_in_registers(b, 8), accumulator);
}

// Lane 4g + t holds the depths t and t + 4 of a's rows g and g + 8, and of b's column g.
void Warp::wide_mma(const Op& op) {
  auto [a, b, accumulator] = op.as<Mma>();
  auto at = [&](Value pack, int index, int lane) { return std::bit_cast<double>(registers(pack)[index][lane]); };
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int index = 0; index < 4; ++index) {
      int column = lane % 4 * 2 + index % 2;
      double sum = at(accumulator, index, lane);
      for (int k = 0; k < 8; ++k)
        sum = std::fma(at(a, index / 2 + k / 4 * 2, lane / 4 * 4 + k % 4), at(b, k / 4, 4 * column + k % 4), sum);
      registers(op.result())[index][lane] = std::bit_cast<uint64_t>(sum);
    }
  }
}

void Warp::wgmma(const Op& op) {
  if (launch_.dry) return;
  for (Value operand : op.operands) {
    const WgmmaState& state = wgmma_states_[operand.id];
    bool is_descriptor = bytes(operand) <= 8;
    if (wgmma_fences_ > 0 && (is_descriptor || state.group > 0 || state.fences < wgmma_fences_)) continue;
    fail_at(op.where, "warp ", number(), " of block ", block(),
            " starts a product with no fence since its registers were written");
  }
  auto form = op.as<Wgmma>();
  Matrix a = bytes(form.a) > 8 ? matrix_in_registers(form.a, 16)
                               : matrix_in_shared(op, {form.a, form.a_type, form.transposes_a}, number() % 4 * 16, 16);
  int columns = bytes(op.result()) / 2;
  multiply(op.result(), a, matrix_in_shared(op, {form.b, form.b_type, form.transposes_b}, 0, columns),
           form.overwrites ? Value{} : Value(form.accumulator));
  wgmma_states_[op.result().id] = {groups_of(Queue::wgmma) + 1, 0};
}

void Warp::multiply(Value result, const Matrix& a, const Matrix& b, Value accumulator) {
  int words = bytes(result) / 4;
  size_t depth = a.size() / 16;
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int index = 0; index < words; ++index) {
      size_t row = lane / 4 + index / 2 % 2 * 8, column = index / 4 * 8 + lane % 4 * 2 + index % 2;
      double sum = 0;
      for (size_t k = 0; k < depth; ++k) sum += a[row * depth + k] * b[column * depth + k];
      uint32_t before = accumulator ? word(accumulator, index, lane) : 0;
      set_word(result, index, lane,
               function_.dtype(result) == i32
                   ? before + static_cast<int32_t>(sum)
                   : std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<float>(before) + sum)));
    }
  }
}

}  // namespace tegula::simulator
