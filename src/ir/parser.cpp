#include "ir/parser.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "ir/builder.h"
#include "ir/header_lines.h"
#include "ir/tokens.h"

namespace tegula::ir {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text), builder_(function_, function_.body) {}

  Function run() {
    read_header();
    read_warps(function_.body);
    read_ops();
    if (!tokens_.peek().empty()) tokens_.refuse("unexpected '", tokens_.take(), "' after the function");
    return std::move(function_);
  }

 private:
  /// What stands after a value's name or an operation's colon.
  struct Declared {
    Type type;
    std::optional<Distribution> layout = {};
    bool distinct = false;
    Shape range = {};
  };

  /// Calls `read_one` for each of the items, which commas separate, up to and with `closing`.
  void read_list(std::string_view closing, const std::function<void()>& read_one) {
    if (tokens_.accept(closing)) return;
    do {
      read_one();
    } while (tokens_.accept(","));
    tokens_.expect(closing);
  }

  Shape read_integers() {
    Shape integers;
    tokens_.expect("[");
    read_list("]", [&] { integers.push_back(tokens_.take_integer()); });
    return integers;
  }

  /// One item, or several in parentheses.
  void read_tuple(const std::function<void()>& read_one) {
    if (tokens_.accept("(")) return read_list(")", read_one);
    read_one();
  }

  Digits read_layout() {
    Digits digits;
    tokens_.expect("<");
    while (!tokens_.accept(">")) {
      std::vector<Digit>& level =
          digits.values[tokens_.take_choice({"registers", "lanes", "warps", "blocks"}, "level")];
      read_tuple([&] { level.push_back({tokens_.take_integer()}); });
      tokens_.expect(":");
      size_t next = 0;
      read_tuple([&] {
        if (next == level.size()) tokens_.refuse("a layout has more steps than extents");
        Digit& digit = level[next++];
        digit.stride = tokens_.take_integer();
        if (tokens_.accept("@")) digit.axis = static_cast<int>(tokens_.take_integer());
      });
      if (next < level.size()) tokens_.refuse("a layout has fewer steps than extents");
    }
    return digits;
  }

  Distribution read_distribution(const Shape& shape) {
    Digits digits = read_layout();
    try {
      return {shape, digits};
    } catch (const std::logic_error&) {
      // From a pass this would be an internal error. Here it is a mistake in the text.
      tokens_.refuse("this layout does not fit its tile: it needs 32 lanes, no copies in registers, and digits that ",
                     "count through each axis with no gap");
    }
  }

  DType read_dtype() { return static_cast<DType>(tokens_.take_choice(names_of(DType{}), "element type")); }

  Declared read_type() {
    if (tokens_.accept("descriptor")) return {descriptor_type};
    if (tokens_.accept("ring")) return {ring_type};
    std::vector<std::string> spaces = names_of(Space{});
    bool has_space = std::count(spaces.begin(), spaces.end(), tokens_.peek()) > 0;
    auto space = has_space ? static_cast<Space>(tokens_.take_choice(spaces, "space")) : Space::registers;
    Declared declared{{read_dtype(), {}, space}};
    if (tokens_.peek() == "[") declared.type.shape = read_integers();
    if (tokens_.peek() == "<") declared.layout = read_distribution(declared.type.shape);
    declared.distinct = tokens_.accept("distinct");
    if (tokens_.accept("in") && (declared.range = read_integers()).size() != 2) tokens_.refuse("a range is [min, max]");
    return declared;
  }

  void define(const std::string& name, Value value, const Declared& declared) {
    if (!name.starts_with('%')) tokens_.refuse("a value's name starts with %, unlike '", name, '\'');
    if (!values_.emplace(name, value).second) tokens_.refuse(name, " is defined twice");
    ValueInfo& info = function_[value];
    info.distribution = declared.layout;
    info.distinct = declared.distinct;
    if (!declared.range.empty())
      std::tie(info.range.min, info.range.max) = std::pair(declared.range[0], declared.range[1]);
  }

  Number read_number(DType dtype) {
    if (tokens_.accept("bits")) return {tokens_.take_integer()};
    if (!is_float(dtype) && dtype != u64) return convert({tokens_.take_integer()}, i64, dtype);
    std::string token = tokens_.take();
    const char* end = token.data() + token.size();
    double real = 0;
    uint64_t natural = 0;
    auto [last, error] =
        dtype == u64 ? std::from_chars(token.data(), end, natural) : std::from_chars(token.data(), end, real);
    if (error != std::errc() || last != end) tokens_.refuse('\'', token, "' is no ", dtype);
    return dtype == u64 ? Number{static_cast<int64_t>(natural)} : convert(Number::of_real(real), f64, dtype);
  }

  Value read_operand() {
    if (tokens_.peek().starts_with('%')) {
      std::string name = tokens_.take();
      if (!values_.contains(name)) tokens_.refuse(name, " is not defined");
      return values_.at(name);
    }
    if (tokens_.peek() == "true" || tokens_.peek() == "false") return builder_.truth(tokens_.take() == "true");
    if (std::isalpha(static_cast<unsigned char>(tokens_.peek()[0])) == 0)
      return builder_.integer(tokens_.take_integer());
    DType dtype = read_dtype();
    tokens_.expect("(");
    Value constant = builder_.constant(dtype, read_number(dtype));
    tokens_.expect(")");
    return constant;
  }

  /// A field's operands, or its attribute.
  struct Given {
    Values operands;
    Attribute attribute;
  };

  Given read_field(const Field& field) {
    Given given;
    switch (field.kind) {
      case Field::Kind::operand:
      case Field::Kind::optional_operand: given.operands = {read_operand()}; break;
      case Field::Kind::operands:
        tokens_.expect("[");
        read_list("]", [&] { given.operands.push_back(read_operand()); });
        break;
      case Field::Kind::integer: return {{}, tokens_.take_integer()};
      case Field::Kind::flag: return {{}, tokens_.take_choice({"false", "true"}, "truth value")};
      case Field::Kind::choice: return {{}, tokens_.take_choice(field.choices, field.name)};
      case Field::Kind::integers: return {{}, read_integers()};
      case Field::Kind::text: return {{}, tokens_.take_string()};
      case Field::Kind::layout: return {{}, read_layout()};
    }
    given.attribute = std::ssize(given.operands);
    return given;
  }

  bool is_at_named_field() const {
    return tokens_.line_goes_on() && tokens_.peek(1) == "=" && tokens_.peek() != "warps";
  }

  void read_fields(const std::vector<Field>& fields, Values& operands, Attributes& attributes) {
    std::map<std::string, Given> given;
    for (const Field& field : fields) {
      if (field.kind != Field::Kind::operand || !tokens_.line_goes_on() || tokens_.peek() == ":") continue;
      if (given.empty() ? !is_at_named_field() : tokens_.accept(",")) given[field.name] = read_field(field);
    }
    while (is_at_named_field()) {
      std::string name = tokens_.take();
      auto field = std::find_if(fields.begin(), fields.end(), [&](const Field& each) { return each.name == name; });
      if (field == fields.end()) tokens_.refuse("there is no field '", name, "' here");
      tokens_.expect("=");
      given[name] = read_field(*field);
    }
    for (const Field& field : fields) {
      if (field.kind == Field::Kind::operand && !given.contains(field.name))
        tokens_.refuse("the operand '", field.name, "' is missing");
      const Given& own = given.try_emplace(field.name, Given{{}, field.initial}).first->second;
      operands.insert(operands.end(), own.operands.begin(), own.operands.end());
      if (field.kind != Field::Kind::operand) attributes.push_back(own.attribute);
    }
  }

  template <IsForm Form>
  Form read_line() {
    Values operands;
    Attributes attributes;
    read_fields(fields_of<Form>(), operands, attributes);
    return decode<Form>(operands, attributes);
  }

  ArgumentTraits read_tensor(int number) {
    auto line = read_line<TensorLine>();
    std::vector<std::string> kinds = split_names(line.strides), known = names_of(StrideKind{});
    if (kinds.size() > max_rank) tokens_.refuse("a tensor has at most ", max_rank, " axes");
    auto byte = [](int64_t value) { return static_cast<uint8_t>(value); };
    ArgumentTraits traits{ArgumentTraits::Kind::tensor,
                          line.dtype,
                          byte(std::ssize(kinds)),
                          byte(line.alignment),
                          byte(line.same_as != unset ? line.same_as : number),
                          line.descends,
                          line.is_huge};
    line.stride_divisors.resize(kinds.size(), 1);
    line.size_divisors.resize(kinds.size(), 1);
    for (size_t axis = 0; axis < kinds.size(); ++axis) {
      auto kind = std::find(known.begin(), known.end(), kinds[axis]);
      if (kind == known.end()) tokens_.refuse("a stride is one of ", joined(known, ", "), ", not ", kinds[axis]);
      traits.axes[axis] = {static_cast<StrideKind>(kind - known.begin()), byte(line.stride_divisors[axis]),
                           byte(line.size_divisors[axis])};
    }
    if (line.least_length != unset) function_.least_lengths[number] = line.least_length;
    return traits;
  }

  void read_header() {
    tokens_.expect("kernel");
    function_.name = tokens_.peek().starts_with('"') ? tokens_.take_string() : tokens_.take();
    function_.signature.wide = tokens_.accept("wide");
    std::vector<ArgumentTraits>& arguments = function_.signature.arguments;
    while (true) {
      if (tokens_.accept("tensor")) {
        arguments.push_back(read_tensor(static_cast<int>(arguments.size())));
      } else if (tokens_.accept("scalar")) {
        arguments.push_back({ArgumentTraits::Kind::scalar, read_line<ScalarLine>().dtype});
      } else if (tokens_.accept("constant")) {
        arguments.emplace_back();
      } else {
        break;
      }
    }
    while (tokens_.accept("capacity_guard")) function_.capacities.push_back(read_line<CapacityGuard>());
    while (tokens_.accept("equality_guard")) function_.equalities.push_back(read_line<EqualityGuard>());
    while (tokens_.accept("size_guard")) function_.guards.push_back(read_line<SizeGuard>());
    if (tokens_.accept("schedule")) function_.schedule = read_line<Schedule>();
  }

  /// Up to and with the region's opening brace.
  void read_warps(Region& region) {
    for (auto [name, count] : {std::pair{"warps", &region.warps}, {"first_warp", &region.first_warp}}) {
      if (!tokens_.accept(name)) continue;
      tokens_.expect("=");
      *count = static_cast<int>(tokens_.take_integer());
    }
    tokens_.expect("{");
  }

  /// An index gets its range from its grid or its loop.
  Value new_argument(const OpData& owner, const Type& type) {
    size_t place = builder_.region().arguments.size();
    if (owner.code == Code::loop && place == 0) return builder_.loop_index(owner.as<Loop>());
    if (owner.code != Code::grid || place >= owner.as<Grid>().extents.size()) return builder_.argument(type);
    return builder_.grid_index(owner.as<Grid>().extents[place]);
  }

  Region read_region(const OpData& owner) {
    Region region;
    builder_.enter(region, owner.code);
    if (tokens_.accept("(")) {
      read_list(")", [&] {
        std::string name = tokens_.take();
        tokens_.expect(":");
        Declared declared = read_type();
        define(name, new_argument(owner, declared.type), declared);
      });
    }
    read_warps(region);
    read_ops();
    builder_.leave();
    return region;
  }

  /// Up to and with the region's closing brace.
  void read_ops() {
    while (!tokens_.accept("}")) {
      if (!tokens_.accept("yield")) {
        read_op();
        continue;
      }
      return read_list("}", [&] { builder_.region().yields.push_back(read_operand()); });
    }
  }

  void read_op() {
    SourceLine where = builder_.where = tokens_.where();
    std::vector<std::string> names;
    if (tokens_.peek().starts_with('%')) read_list("=", [&] { names.push_back(tokens_.take()); });
    OpData data(static_cast<Code>(tokens_.take_choice(codes_, "operation")), Values{});
    read_fields(fields_of(data.code), data.operands, data.attributes);
    std::vector<Declared> declared;
    std::vector<Type> types;
    for (size_t i = 0; i < names.size(); ++i) {
      if (!tokens_.line_goes_on()) tokens_.refuse("the type of ", names[i], " is missing");
      tokens_.expect(i == 0 ? ":" : ",");
      types.push_back(declared.emplace_back(read_type()).type);
    }
    std::vector<Region> regions;
    if (tokens_.line_goes_on() && tokens_.peek() != "}") regions.push_back(read_region(data));
    if (data.code == Code::branch) regions.push_back(tokens_.accept("else") ? read_region(data) : Region{});
    builder_.where = where;
    Op& op = builder_.append(std::move(data), types);
    op.regions = std::move(regions);
    for (size_t i = 0; i < names.size(); ++i) define(names[i], op.results[i], declared[i]);
  }

  Tokens tokens_;
  Function function_{"", {}};
  Builder builder_;
  std::map<std::string, Value> values_;
  std::vector<std::string> codes_ = names_of(Code{});
};

}  // namespace

Function parse(std::string_view text) { return Parser(text).run(); }

}  // namespace tegula::ir
