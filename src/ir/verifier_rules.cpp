#include "ir/verifier_rules.h"

#include <algorithm>
#include <bit>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/formula.h"
#include "support/numbers.h"

namespace tegula::ir {

// What several rules ask.

const Type& Rules::result() const {
  demand(op_.results.size() == 1, "it must have one result");
  return type(op_.result());
}

void Rules::has_no_result() const { demand(op_.results.empty(), "it must have no result"); }

void Rules::is_integer_scalar(Value value) const {
  demand(is_integer(dtype(value)) && type(value) == Type{dtype(value)}, "an integer scalar is needed");
}

void Rules::are_integer_scalars(const Values& values) const {
  for (Value value : values) is_integer_scalar(value);
}

void Rules::is_bool_scalar(Value value) const { demand(type(value) == Type{boolean}, "a bool scalar is needed"); }

void Rules::is_in(Value value, Space space) const {
  demand(type(value).space == space, "a value is in the wrong space");
}

void Rules::has_axis(Value tile, int64_t axis) const {
  demand(axis >= 0 && axis < std::ssize(shape(tile)), "there is no such axis");
}

void Rules::has_argument(int number, ArgumentTraits::Kind kind) const {
  const std::vector<ArgumentTraits>& arguments = function_.signature.arguments;
  demand(number >= 0 && number < std::ssize(arguments) && arguments[number].kind == kind, "there is no such argument");
}

void Rules::matches(Value value, Value model) const {
  const ValueInfo& info = function_[value];
  demand(info.type.shape.empty() || info.type.shape == shape(model), "shapes differ");
  if (dialect_ == Dialect::distributed && !info.recomputable)
    demand(info.distribution == function_[model].distribution, "layouts differ");
}

void Rules::is_like(Value value, Value model) const {
  demand(type(value) == type(model), "types differ");
  matches(value, model);
}

void Rules::elementwise(Value typed) const {
  is_in(typed, result().space);
  demand(takes(op_.code, dtype(typed)), "it does not take this element type");
  for (Value operand : op_.operands) matches(operand, op_.result());
}

void Rules::movement(Value source) const {
  demand(dtype(source) == result().dtype, "a movement changes the element type");
}

void Rules::access() const {
  demand(op_.results.size() == (effect_of(op_.code) == Effect::reads ? 1 : 0) || Access(op_).atomic.has_value(),
         "it has the wrong number of results");
  Access parts(op_);
  demand(is_memory(type(parts.memory).space), "an access names no memory");
  demand(is_signed(dtype(parts.offsets)) && dtype(parts.mask) == boolean, "offsets or mask have the wrong type");
  demand(size_of(dtype(parts.data)) == size_of(dtype(parts.memory)), "the data and the memory differ in element size");
  matches(parts.offsets, parts.data);
  matches(parts.mask, parts.data);
  demand(!parts.expected == (parts.atomic != Atomic::compare_exchange), "only a compare_exchange expects a value");
}

void Rules::yields_the_results() const {
  for (const Region& region : op_.regions) {
    demand(region.yields.size() == op_.results.size(), "a region yields the wrong number of values");
    for (size_t i = 0; i < op_.results.size(); ++i) is_like(region.yields[i], op_.results[i]);
  }
}

void Rules::is_shared_matrix(int inner, int64_t row_bytes) const {
  demand(result().space == Space::shared && result().shape.size() == 2, "it must give a matrix in shared memory");
  has_axis(op_.result(), inner);
  demand(row_bytes == 0 || row_bytes == 32 || row_bytes == 64 || row_bytes == 128,
         "a swizzled row has 32, 64 or 128 bytes");
}

void Rules::is_shared_tile(Value tile) const {
  demand(function_.defined_by(tile, Code::shared_tile) != nullptr, "a shared_tile is needed");
}

void Rules::has_recomputable_addresses(Value offsets, Value mask, Value tile) const {
  for (Value part : {offsets, mask}) {
    demand(function_[part].recomputable, "its addresses must be recomputable");
    matches(part, tile);
  }
}

void Rules::is_mbarrier(Value buffer, Value index) const {
  demand(type(buffer).space == Space::shared && dtype(buffer) == u64, "mbarriers are a shared buffer of u64");
  is_integer_scalar(index);
  has_no_result();
}

void Rules::is_tma_copy(Value buffer, Value offset, Value predicate, Value map, const Values& coordinates) const {
  is_in(buffer, Space::shared);
  is_integer_scalar(offset);
  is_bool_scalar(predicate);
  are_integer_scalars(coordinates);
  std::optional<TensorMap> tensor = function_.match<TensorMap>(map);
  demand(tensor && tensor->box.size() == coordinates.size(), "it needs a tensor map, and a coordinate for each axis");
  has_no_result();
}

// Constants and parameters.

template <>
void Rules::rule(const Constant& /*form*/) const {
  demand(result() == Type{result().dtype}, "a constant is a scalar");
}

template <>
void Rules::rule(const Iota& /*form*/) const {
  demand(result().dtype == i64 && result().shape.size() == 1, "it gives i64 along one axis");
}

template <>
void Rules::rule(const Argument& form) const {
  bool is_tensor = op_.code == Code::memory;
  has_argument(form.argument, is_tensor ? ArgumentTraits::Kind::tensor : ArgumentTraits::Kind::scalar);
  Type declared{function_.signature.arguments[form.argument].dtype, {}, is_tensor ? Space::global : Space::registers};
  demand(result() == declared, "its type is not the argument's");
}

template <>
void Rules::rule(const ArgumentAxis& form) const {
  has_argument(form.argument, ArgumentTraits::Kind::tensor);
  demand(form.axis >= 0 && form.axis < function_.signature.arguments[form.argument].rank, "there is no such axis");
  demand(is_signed(result().dtype), "it gives an integer");
}

template <>
void Rules::rule(const Extent& form) const {
  has_argument(form.argument, ArgumentTraits::Kind::tensor);
  demand(is_signed(result().dtype), "it gives an integer");
}

template <>
void Rules::rule(const GridReciprocal& form) const {
  demand(form.axis >= 0 && is_integer(result().dtype), "it takes an axis, and gives an integer");
}

// Elementwise operations.

template <>
void Rules::rule(const Unary& form) const {
  elementwise(form.x);
  demand(result().dtype == dtype(form.x), "the result has the wrong element type");
}

template <>
void Rules::rule(const Cast& form) const {
  elementwise(form.x);
  // In a thread's program, a word can also become a pack.
  int64_t parts = dialect_ == Dialect::threads && shape(form.x).empty() ? product(result().shape) : 1;
  demand(op_.code != Code::bitcast || parts * size_of(result().dtype) == size_of(dtype(form.x)),
         "a bitcast changes the size");
}

template <>
void Rules::rule(const Binary& form) const {
  elementwise(form.a);
  demand(dtype(form.a) == dtype(form.b), "the operands' element types differ");
  demand(result().dtype == (is_comparison(op_.code) ? boolean : dtype(form.a)),
         "the result has the wrong element type");
}

template <>
void Rules::rule(const Fma& form) const {
  elementwise(form.a);
  for (Value operand : op_.operands) demand(dtype(operand) == result().dtype, "element types differ");
}

template <>
void Rules::rule(const Select& form) const {
  elementwise(form.then);
  demand(dtype(form.condition) == boolean, "the condition must be bool");
  demand(dtype(form.then) == result().dtype && dtype(form.otherwise) == result().dtype, "element types differ");
}

// Movements.

template <>
void Rules::rule(const Broadcast& form) const {
  movement(form.source);
  const Shape &from = shape(form.source), &to = result().shape;
  demand((from.empty() || from.size() == to.size()) && broadcast_shapes(from, to) == to, "the shapes do not broadcast");
}

template <>
void Rules::rule(const Reshape& form) const {
  movement(form.source);
  demand(product(shape(form.source)) == product(result().shape), "a reshape changes the size");
}

template <>
void Rules::rule(const Permute& form) const {
  movement(form.source);
  demand(is_permutation(form.axes, shape(form.source).size()), "it must name each axis once");
  demand(permuted(shape(form.source), form.axes) == result().shape, "the result has the wrong shape");
}

template <>
void Rules::rule(const Slice& form) const {
  movement(form.source);
  has_axis(form.source, form.axis);
  has_axis(op_.result(), form.axis);
  Shape sliced = shape(form.source);
  sliced[form.axis] = result().shape[form.axis];
  demand(sliced == result().shape, "a slice changes another axis");
}

template <>
void Rules::rule(const Unfold& form) const {
  movement(form.source);
  demand(form.steps.size() == shape(form.source).size(), "it takes a step for each axis");
  auto unfolded = std::ranges::count_if(form.steps, [](int64_t step) { return step > 0; });
  demand(std::ssize(result().shape) == std::ssize(form.steps) + unfolded, "each axis with a step becomes two");
}

template <>
void Rules::rule(const Convert& form) const {
  demand(type(form.source) == result(), "a conversion changes the type");
}

// Views.

template <>
void Rules::rule(const View& form) const {
  demand(is_memory(type(form.memory).space), "a view names no memory");
  demand(result().space == Space::view && result().dtype == dtype(form.memory), "it must give a view of its memory");
  for (const Values* list : {&form.lows, &form.highs, &form.strides}) {
    demand(list->size() == form.coordinates.size(), "it needs bounds and a stride for each coordinate");
    are_integer_scalars(*list);
  }
  for (int64_t axis : form.axes) demand(axis >= 0 && axis < std::ssize(form.coordinates), "there is no such axis");
  for (int64_t axis = 0; axis < std::ssize(form.coordinates); ++axis) {
    Value coordinate = form.coordinates[axis];
    bool may_be_tile = op_.code == Code::gather && std::count(form.axes.begin(), form.axes.end(), axis) > 0;
    if (!may_be_tile || shape(coordinate).empty()) {
      is_integer_scalar(coordinate);
    } else {
      demand(shape(coordinate).size() == result().shape.size() &&
                 broadcast_shapes(shape(coordinate), result().shape) == result().shape,
             "a gather's indices must broadcast to its shape");
    }
  }
  demand(op_.code != Code::window || form.axes.size() == result().shape.size(),
         "it needs an axis for each of the tile's");
}

template <>
void Rules::rule(const Pointers& form) const {
  demand(is_memory(type(form.memory).space) && result().space == Space::view, "it must give a view of a memory");
  demand(type(form.offsets) == Type{i64, result().shape} && type(form.mask) == Type{boolean, result().shape},
         "offsets and mask must have the view's shape");
}

template <>
void Rules::rule(const LoadView& form) const {
  demand(type(form.view) == Type{result().dtype, result().shape, Space::view}, "the view does not match the result");
}

template <>
void Rules::rule(const StoreView& form) const {
  demand(type(form.view) == Type{dtype(form.data), shape(form.data), Space::view}, "the view does not match the data");
  has_no_result();
}

template <>
void Rules::rule(const AtomicView& form) const {
  demand(type(form.view) == Type{result().dtype, result().shape, Space::view}, "the view does not match the result");
  is_like(form.data, op_.result());
  demand(!form.expected == (form.kind != Atomic::compare_exchange), "only a compare_exchange expects a value");
}

template <>
void Rules::rule(const Fill& form) const {
  demand(type(form.tile) == result() && type(form.filler) == Type{result().dtype}, "types differ");
}

template <>
void Rules::rule(const Keep& form) const {
  demand(type(form.tile) == result() && type(form.mask) == Type{boolean, result().shape}, "types differ");
}

template <>
void Rules::rule(const WithEdges& form) const {
  demand(type(form.tile) == result() && type(form.model).shape == result().shape, "types differ");
}

template <>
void Rules::rule(const AddPresent& form) const {
  demand(type(form.a) == result() && type(form.b) == result(), "types differ");
}

template <>
void Rules::rule(const FillScattered& form) const {
  demand(type(form.tile) == result(), "types differ");
}

template <>
void Rules::rule(const StandIn& form) const {
  demand(type(form.tile) == result() && (!form.stand_in || type(form.stand_in) == result()), "types differ");
}

template <>
void Rules::rule(const Rescale& form) const {
  demand(type(form.tile) == result() && type(form.sum) == result() && type(form.from) == type(form.to), "types differ");
}

template <>
void Rules::rule(const Join& form) const {
  has_axis(form.first, form.axis);
  has_axis(form.second, form.axis);
  int64_t extent = shape(form.first)[form.axis] + shape(form.second)[form.axis];
  for (Value part : {form.first, form.second}) {
    Type whole = type(part);
    whole.shape[form.axis] = extent;
    demand(whole == result(), "the parts do not make up the result");
  }
}

template <>
void Rules::rule(const Require& form) const {
  is_bool_scalar(form.condition);
  has_no_result();
}

// Whole tiles.

template <>
void Rules::rule(const Load& form) const {
  access();
  if (form.tma) is_in(form.tma, Space::descriptor);
}

template <>
void Rules::rule(const Store& form) const {
  access();
  if (form.tma) is_in(form.tma, Space::descriptor);
}

template <>
void Rules::rule(const Lookup& form) const {
  is_in(form.memory, Space::global);
  demand(result().dtype == dtype(form.memory), "it gives its memory's elements");
  has_recomputable_addresses(form.offsets, form.mask, op_.result());
}

template <>
void Rules::rule(const Sample& form) const {
  is_in(form.memory, Space::global);
  demand(!form.coordinates.empty() && form.coordinates.size() <= 3, "a texture has one to three axes");
  demand(result().dtype == f32 && form.channel >= 0 && form.channel < 4, "it gives one of four channels, as f32");
  for (Value coordinate : form.coordinates) {
    demand(dtype(coordinate) == f32, "coordinates are f32");
    matches(coordinate, op_.result());
  }
}

template <>
void Rules::rule(const AtomicUpdate& form) const {
  access();
  if (!op_.results.empty()) is_like(form.data, op_.result());
  if (form.tma) is_in(form.tma, Space::descriptor);
}

void Rules::combines(const Values& tiles, const Values& captured, const std::string& formula, int gives) const {
  demand(gives >= 0 && gives < std::ssize(tiles), "it must give one of its tiles");
  for (Value tile : tiles) demand(shape(tile) == shape(tiles[0]), "shapes differ");
  for (Value value : captured) demand(shape(value).empty(), "a combiner captures only scalars");
  std::optional<Formula> combiner = Formula::parse(formula, combiner_types(function_, tiles, captured));
  demand(combiner && combiner->results.size() == tiles.size(), "its combiner must give a value for each tile");
}

template <>
void Rules::rule(const Reduce& form) const {
  has_axis(form.tile, form.axis);
  has_axis(op_.results.empty() ? form.tile : op_.result(), form.axis);
  Type reduced = type(form.tile);
  reduced.shape[form.axis] = op_.code == Code::reduce ? 1 : result().shape[form.axis];
  if (form.is_own()) {
    combines(form.tiles, form.captured, form.formula, form.gives);
    demand(shape(form.tile) == shape(form.tiles[0]), "shapes differ");
    reduced.dtype = dtype(form.tiles[form.gives]);
  }
  demand(reduced == result() && (!form.tree || type(form.tree) == reduced), "the result has the wrong type");
  demand(dtype(form.mask) == boolean && (form.is_own() || is_commutative(form.combiner)),
         "it needs a mask and a combiner");
  matches(form.mask, form.tile);
}

template <>
void Rules::rule(const Scan& form) const {
  combines(form.tiles, form.captured, form.combiner, form.gives);
  demand(form.identities.size() == form.tiles.size(), "it needs an identity for each tile");
  has_axis(form.tiles[0], form.axis);
  for (size_t i = 0; i < form.tiles.size(); ++i)
    demand(type(form.identities[i]) == Type{dtype(form.tiles[i])}, "an identity must be a scalar of its tile's type");
  Type given = type(form.tiles[form.gives]);
  if (form.prefix == Prefix::total) given.shape[form.axis] = 1;
  demand(given == result(), "the result has the wrong type");
  demand(form.prefix == Prefix::inclusive || op_.code == Code::scan_in_warp, "only a scan_in_warp has other prefixes");
}

template <>
void Rules::rule(const Pick& form) const {
  has_axis(form.tile, form.axis);
  movement(form.tile);
  Shape extents = shape(form.tile);
  if (!form.indices) {
    demand(extents == result().shape && std::has_single_bit<uint64_t>(extents[form.axis]) && form.flips > 0 &&
               form.flips < extents[form.axis],
           "it must flip bits of an axis whose extent is a power of two");
    return matches(form.tile, op_.result());
  }
  extents[form.axis] = 1;
  demand(extents.size() == result().shape.size() && broadcast_shapes(extents, result().shape) == result().shape,
         "the shapes do not broadcast");
  demand(type(form.indices) == Type{i64, result().shape}, "it needs an i64 index for each element");
  matches(form.indices, op_.result());
}

template <>
void Rules::rule(const Dot& form) const {
  const Shape &a = shape(form.a), &b = shape(form.b);
  Shape sums = result().shape;
  demand(a.size() == 2 && b.size() == 2 && sums.size() == 2, "a dot is of matrices");
  if (form.transposes_result) std::swap(sums[0], sums[1]);
  // An operand in shared memory is padded to whole instructions.
  bool is_padded = type(form.a).space == Space::shared || type(form.b).space == Space::shared;
  demand(is_padded ? a[0] >= sums[0] && b[1] >= form.first_column + sums[1] : a[1] == b[0] && sums == Shape{a[0], b[1]},
         "the shapes must be (M,K), (K,N) and (M,N)");
  demand(size_of(dtype(form.a)) == size_of(dtype(form.b)) && dtype(form.accumulator) == result().dtype,
         "element types differ");
  matches(form.accumulator, op_.result());
  if (dialect_ == Dialect::distributed) {
    demand(form.unit != DotUnit::unplanned && form.warps_down * form.warps_across == function_.body.warps,
           "a dot needs a unit, and a share for each warp");
  }
}

// The asynchronous level.

template <>
void Rules::rule(const TmaWindow& form) const {
  is_in(form.memory, Space::global);
  is_integer_scalar(form.offset);
  is_bool_scalar(form.valid);
  for (const Values* list : {&form.origins, &form.sizes, &form.strides, &form.usable})
    demand(list->size() == form.extents.size(), "its lists do not line up");
  for (const Values* list : {&form.origins, &form.sizes, &form.strides}) are_integer_scalars(*list);
  for (Value condition : form.usable) is_bool_scalar(condition);
  demand(is_permutation(form.order, form.extents.size()), "its order must name each axis once");
  demand(result() == descriptor_type, "it gives a descriptor");
}

template <>
void Rules::rule(const AsyncLoad& form) const {
  is_in(form.memory, Space::global);
  is_shared_matrix(form.inner, form.row_bytes);
  has_recomputable_addresses(form.offsets, form.mask, op_.result());
  if (form.tma) is_in(form.tma, Space::descriptor);
}

template <>
void Rules::rule(const ToShared& form) const {
  is_in(form.source, Space::registers);
  is_shared_matrix(form.inner, form.row_bytes);
  movement(form.source);
}

template <>
void Rules::rule(const SharedTile& form) const {
  is_in(form.buffer, Space::shared);
  is_integer_scalar(form.stage);
  is_shared_matrix(form.inner, form.row_bytes);
}

template <>
void Rules::rule(const TransposedTile& form) const {
  const Shape& own = result().shape;
  demand(own.size() == 2 && type(form.tile) == Type{result().dtype, {own[1], own[0]}, Space::shared},
         "it swaps the axes of a matrix in shared memory");
  is_in(op_.result(), Space::shared);
}

template <>
void Rules::rule(const CopyIn& form) const {
  is_in(form.memory, Space::global);
  is_shared_tile(form.tile);
  has_recomputable_addresses(form.offsets, form.mask, form.tile);
  if (form.tma) is_in(form.tma, Space::descriptor);
  if (form.is_refill) is_bool_scalar(form.is_refill);
  demand(!form.is_refill || form.tma, "only TMA leaves out the zeros of a refill");
  demand(!form.mbarriers == !form.index, "it needs both the mbarriers and the index, or neither");
  has_no_result();
}

template <>
void Rules::rule(const CopyOut& form) const {
  access();
  is_in(form.tma, Space::descriptor);
  is_shared_tile(form.staging);
  has_no_result();
}

template <>
void Rules::rule(const Send& form) const {
  is_in(form.memory, Space::global);
  is_shared_tile(form.tile);
  is_in(form.tma, Space::descriptor);
  if (form.ring) is_in(form.ring, Space::ring);
  has_no_result();
}

template <>
void Rules::rule(const ConvertInWarp& form) const {
  demand(type(form.source) == result(), "a conversion changes the type");
  is_shared_tile(form.staging);
}

template <>
void Rules::rule(const RingOfStages& form) const {
  demand(result() == ring_type && form.stages > 0, "it gives a ring of one stage or more");
  bool needs_mbarriers = form.filler != Filler::prefetch;
  demand(form.mbarriers ? needs_mbarriers && type(form.mbarriers) == Type{u64, {2 * form.stages}, Space::shared}
                        : !needs_mbarriers,
         "it needs two mbarriers for each stage, unless it is prefetched");
}

template <>
void Rules::rule(const Produce& form) const {
  is_in(form.ring, Space::ring);
  demand(op_.body().arguments.size() == 1, "its region takes the stage");
  has_no_result();
  yields_the_results();
}

template <>
void Rules::rule(const Take& form) const {
  is_in(form.ring, Space::ring);
  demand(result() == Type{i64}, "it gives the stage");
}

template <>
void Rules::rule(const Release& form) const {
  is_in(form.ring, Space::ring);
  is_bool_scalar(form.condition);
  has_no_result();
}

template <>
void Rules::rule(const DeclareRing& form) const {
  demand(result() == ring_type && form.stages > 0, "it gives a ring of one stage or more");
}

template <>
void Rules::rule(const Put& form) const {
  is_in(form.ring, Space::ring);
  for (Value tile : form.tiles) demand(shape(tile).size() == 2, "a stage holds matrices");
  has_no_result();
}

template <>
void Rules::rule(const Slot& form) const {
  demand(function_.defined_by(form.stage, Code::take) != nullptr && form.index >= 0, "it needs the stage from a take");
  demand(result().shape.size() == 2, "a stage holds matrices");
}

// Control.

template <>
void Rules::rule(const Grid& form) const {
  are_integer_scalars(form.extents);
  demand(is_permutation(form.order, form.extents.size()), "its order must name each axis once");
  demand(op_.body().arguments.size() == form.extents.size(), "its region takes an index for each extent");
  demand(!form.number == !function_.schedule.is_persistent, "only a persistent kernel's grid has a number");
  has_no_result();
  yields_the_results();
}

template <>
void Rules::rule(const Loop& form) const {
  are_integer_scalars({form.begin, form.end});
  demand(form.step > 0, "the step must be positive");
  demand(form.initial.size() == op_.results.size() && op_.body().arguments.size() == form.initial.size() + 1,
         "a loop's variables do not line up");
  yields_the_results();
  for (const Carried& variable : carried_by(op_)) {
    is_like(variable.initial, variable.result);
    is_like(variable.argument, variable.result);
  }
}

template <>
void Rules::rule(const Branch& form) const {
  is_bool_scalar(form.condition);
  yields_the_results();
}

template <>
void Rules::rule(const PerThread& /*form*/) const {
  has_no_result();
  yields_the_results();
}

template <>
void Rules::rule(const LastIteration& form) const {
  is_bool_scalar(form.condition);
  has_no_result();
}

// Checks and output.

template <>
void Rules::rule(const Expect& form) const {
  is_bool_scalar(form.condition);
  has_no_result();
}

template <>
void Rules::rule(const WarnIf& form) const {
  demand(dtype(form.condition) == boolean, "the condition must be bool");
  has_no_result();
}

template <>
void Rules::rule(const Print& form) const {
  demand(dtype(form.mask) == boolean && !form.numbers.empty(), "it needs a mask and a number");
  for (Value operand : op_.operands) matches(operand, form.numbers.back());
  has_no_result();
}

template <>
void Rules::rule(const Assembly& form) const {
  demand(size_of(result().dtype) > 1, "PTX's registers have at least 16 bits");
  for (Value input : form.inputs) matches(input, op_.result());
}

// Memories that a kernel declares.

template <>
void Rules::rule(const SharedBuffer& form) const {
  demand(result().space == Space::shared && result().shape.size() == 1, "it gives a line of shared memory");
  demand(!form.mbarrier == (form.sharing != Sharing::st_async), "only st.async needs an mbarrier");
  demand(form.alignment > 0 && form.offset % form.alignment == 0, "it is misaligned");
}

template <>
void Rules::rule(const LocalBuffer& /*form*/) const {
  demand(result().space == Space::local && result().shape.size() == 1, "it gives a line of local memory");
}

template <>
void Rules::rule(const ConstantBuffer& form) const {
  demand(result().space == Space::constant && result().shape == Shape{std::ssize(form.bits)}, "it gives its elements");
}

// What threads and warps do.

template <>
void Rules::rule(const Index& /*form*/) const {
  demand(is_signed(result().dtype) && result().shape.empty(), "it gives an integer scalar");
}

template <>
void Rules::rule(const Shuffle& form) const {
  demand(type(form.value) == result(), "a shuffle changes the type");
  is_integer_scalar(form.lane);
}

template <>
void Rules::rule(const Ballot& form) const {
  is_bool_scalar(form.condition);
  demand(result() == Type{u32}, "it gives a u32");
}

template <>
void Rules::rule(const Elect& /*form*/) const {
  demand(result() == Type{boolean}, "it gives a bool");
}

template <>
void Rules::rule(const Barrier& form) const {
  demand((form.name == block_barrier) == (form.threads == 0), "a barrier for some threads needs a name of its own");
  has_no_result();
}

template <>
void Rules::rule(const PingPongBarrier& form) const {
  is_integer_scalar(form.name);
  has_no_result();
}

template <>
void Rules::rule(const MbarrierInit& form) const {
  is_mbarrier(form.buffer, form.index);
  is_bool_scalar(form.predicate);
  demand(form.arrivals > 0, "a phase needs an arrival");
}

template <>
void Rules::rule(const MbarrierArrive& form) const {
  is_mbarrier(form.buffer, form.index);
  is_bool_scalar(form.predicate);
  demand(!form.rank || form.bytes == 0, "an arrival in another block cannot expect bytes");
}

template <>
void Rules::rule(const MbarrierExpect& form) const {
  is_mbarrier(form.buffer, form.index);
  is_bool_scalar(form.predicate);
}

template <>
void Rules::rule(const MbarrierComplete& form) const {
  is_mbarrier(form.buffer, form.index);
  is_bool_scalar(form.predicate);
  is_integer_scalar(form.bytes);
}

template <>
void Rules::rule(const CpAsyncArrive& form) const {
  is_mbarrier(form.buffer, form.index);
}

template <>
void Rules::rule(const MbarrierWait& form) const {
  is_mbarrier(form.buffer, form.index);
  is_integer_scalar(form.parity);
}

template <>
void Rules::rule(const ClusterArrive& /*form*/) const {
  demand(function_.cluster_size() > 1, "there is no cluster");
  has_no_result();
}

template <>
void Rules::rule(const Fence& /*form*/) const {
  has_no_result();
}

template <>
void Rules::rule(const Commit& /*form*/) const {
  has_no_result();
}

template <>
void Rules::rule(const Wait& form) const {
  demand(form.pending >= 0, "it cannot leave fewer than no groups running");
  has_no_result();
}

template <>
void Rules::rule(const SetMaxRegisters& form) const {
  demand(form.registers >= 24 && form.registers <= 256 && form.registers % 8 == 0, "PTX takes 24 to 256, in eights");
  has_no_result();
}

template <>
void Rules::rule(const RegisterFence& form) const {
  demand(type(form.value) == result(), "a fence changes the type");
}

template <>
void Rules::rule(const Opaque& form) const {
  demand(type(form.value) == result(), "it changes the type");
}

template <>
void Rules::rule(const Count& form) const {
  demand(function_.defined_by(form.counter, Code::counter) != nullptr && form.period > 0,
         "it needs a counter and a period");
  demand(is_signed(result().dtype), "it gives an integer");
}

template <>
void Rules::rule(const Pack& form) const {
  demand(!form.parts.empty(), "it has no parts");
  for (Value part : form.parts) demand(type(part) == type(form.parts.front()), "its parts differ in type");
  Value first = form.parts.front();
  demand(result() == Type{dtype(first), {std::ssize(form.parts) * product(shape(first))}},
         "it does not hold its parts");
}

template <>
void Rules::rule(const Extract& form) const {
  movement(form.pack);
  demand(form.first >= 0 && form.first + product(result().shape) <= product(shape(form.pack)), "it leaves its pack");
}

template <>
void Rules::rule(const RoundPair& form) const {
  demand(type(form.low) == Type{f32} && type(form.high) == Type{f32}, "it takes two f32");
  demand(is_half(result().dtype) && result().shape == Shape{2}, "it gives two 16-bit floats");
}

template <>
void Rules::rule(const SelectPair& form) const {
  for (const Type& pair : {type(form.a), result()})
    demand(is_half(pair.dtype) && pair.shape == Shape{2}, "it works on pairs of 16-bit floats");
  demand(type(form.b) == type(form.a) && type(form.then) == result() && type(form.otherwise) == result(),
         "types differ");
  demand(is_comparison(form.comparison), "it needs a comparison");
}

template <>
void Rules::rule(const Read& form) const {
  access();
  demand(!form.transposes || op_.code == Code::ldmatrix, "only ldmatrix transposes");
}

template <>
void Rules::rule(const Write& form) const {
  access();
  demand(!form.transposes || op_.code == Code::stmatrix, "only stmatrix transposes");
}

template <>
void Rules::rule(const WriteDsmem& form) const {
  access();
  is_in(form.memory, Space::shared);
  demand(form.rank >= 0 && form.rank < function_.cluster_size(), "the cluster has no such block");
}

template <>
void Rules::rule(const Update& /*form*/) const {
  access();
}

// Asynchronous copies and the tensor cores.

template <>
void Rules::rule(const CpAsync& form) const {
  is_in(form.buffer, Space::shared);
  is_in(form.memory, Space::global);
  are_integer_scalars({form.offset, form.source_offset});
  for (Value condition : {form.predicate, form.is_inside}) is_bool_scalar(condition);
  demand(form.bytes == 4 || form.bytes == 8 || form.bytes == 16, "cp.async moves 4, 8 or 16 bytes");
  has_no_result();
}

template <>
void Rules::rule(const TensorMap& form) const {
  is_in(form.memory, Space::global);
  are_integer_scalars(form.sizes);
  are_integer_scalars(form.strides);
  demand(form.sizes.size() == form.box.size() && form.strides.size() + 1 == form.box.size(),
         "its lists do not line up");
  demand(result() == descriptor_type, "it gives a descriptor");
}

template <>
void Rules::rule(const PrefetchMap& form) const {
  demand(function_.defined_by(form.map, Code::tensor_map) != nullptr, "it takes a tensor map");
  demand(type(form.predicate) == Type{boolean}, "its predicate is a bool");
}

template <>
void Rules::rule(const TmaLoad& form) const {
  is_tma_copy(form.buffer, form.offset, form.predicate, form.map, form.coordinates);
  is_mbarrier(form.mbarriers, form.index);
  demand(!form.multicasts || function_.schedule.multicasts, "there is no other block to multicast to");
}

template <>
void Rules::rule(const TmaStore& form) const {
  is_tma_copy(form.buffer, form.offset, form.predicate, form.map, form.coordinates);
  is_in(form.memory, Space::global);
}

template <>
void Rules::rule(const SharedAddress& form) const {
  is_in(form.buffer, Space::shared);
  demand(is_integer(result().dtype), "it gives an integer");
}

template <>
void Rules::rule(const Mma& form) const {
  auto bytes = [&](Value fragment) { return product(shape(fragment)) * size_of(dtype(fragment)); };
  int64_t word = std::max(size_of(dtype(form.a)), 4);
  demand(bytes(form.a) == 4 * word && bytes(form.b) == 2 * word && bytes(form.accumulator) == 4 * word,
         "a fragment has the wrong size");
  demand(type(form.accumulator) == result(), "it gives its accumulator's type");
}

template <>
void Rules::rule(const Wgmma& form) const {
  is_integer_scalar(form.b);
  demand(result().shape.size() == 1 && (!form.accumulator || type(form.accumulator) == result()),
         "it gives a pack of its accumulator's type");
  demand(size_of(form.a_type) == size_of(form.b_type), "its operands differ in element size");
  demand(!(form.transposes_a || form.transposes_b) || size_of(form.a_type) == 2, "it transposes only 16-bit elements");
}

void Rules::check() const {
  bool has_body =
      op_.code == Code::grid || op_.code == Code::loop || op_.code == Code::threads || op_.code == Code::produce;
  demand(op_.regions.size() == (op_.code == Code::branch ? 2 : has_body ? 1 : 0), "it has the wrong number of regions");
  // clang-format off
  switch (op_.code) {
#define OPERATION(name, Form, effect, dialects, traits) case Code::name: return rule(op_.as<Form>());
#include "ir/operations.def"
  }
  // clang-format on
}

}  // namespace tegula::ir
