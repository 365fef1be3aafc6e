// Each operator's shape rule and formula, as in mltp/ops, but over symbolic extents. A property
// test holds the two to each other.

#include <algorithm>
#include <utility>

#include "mltp/print.h"
#include "optimizer/rules/symbolic.h"

namespace tensormend {
namespace {

Exprs part(const Exprs& list, size_t first, size_t from_end = 0) {
  return {list.begin() + static_cast<ptrdiff_t>(first),
          list.end() - static_cast<ptrdiff_t>(from_end)};
}

/// Fills in the shape, validity and formula of one node.
class Definition {
 public:
  explicit Definition(SymbolicNode& node) : node_(node) {}

  void operator()(const Input& /*op*/) {
    require_count(0, 0);
    set_shape(node_.attributes["shape"]);
  }

  void operator()(const Literal& op) {
    require_count(0, 0);
    set_shape({op.shape.begin(), op.shape.end()});
  }

  void operator()(const View& /*op*/) {
    require_count(1, 1);
    set_shape(node_.attributes["shape"]);
    const Exprs& at = node_.attributes["at"];
    require_ranks(at.size() == in(0).size());
    node_.formula = {
        {.factors = {{0, at}}, .mask = all_of(node_.attributes["where"]) && inside(at, in(0))}};
  }

  void operator()(const Add& /*op*/) {
    require_count(2, 2);
    set_shape(broadcast(in(0), in(1)));
    node_.formula = {{.factors = {broadcast_read(0)}}, {.factors = {broadcast_read(1)}}};
  }

  void operator()(const Mul& /*op*/) {
    require_count(2, 2);
    set_shape(broadcast(in(0), in(1)));
    node_.formula = {{.factors = {broadcast_read(0), broadcast_read(1)}}};
  }

  void operator()(const MatMul& /*op*/) {
    require_count(2, 2);
    require_ranks(in(0).size() >= 2 && in(1).size() >= 2);
    require(equal(in(0).back(), in(1).end()[-2]));
    const Exprs batch = broadcast(part(in(0), 0, 2), part(in(1), 0, 2));
    set_shape(chain(batch, Exprs{in(0).end()[-2], in(1).back()}));
    const Expr inner = summation_index(0);
    const auto read = [&](size_t operand, const Expr& row, const Expr& column) {
      return SymbolicTerm::Read{
          operand, chain(broadcast_position(batch, part(in(operand), 0, 2)), Exprs{row, column})};
    };
    node_.formula = {{.factors = {read(0, out_.end()[-2], inner), read(1, inner, out_.back())},
                      .summed = {in(0).back()}}};
  }

  void operator()(const Transform& /*op*/) {
    require_count(2, 2);
    require_ranks(in(0).size() == 2);
    const size_t axis = settle_axis(in(1).size());
    require(equal(in(0)[1], in(1)[axis]));
    Exprs shape = in(1);
    shape[axis] = in(0)[0];
    set_shape(shape);
    Exprs source = out_;
    source[axis] = summation_index(0);
    node_.formula = {
        {.factors = {{0, {out_[axis], source[axis]}}, {1, source}}, .summed = {in(0)[1]}}};
  }

  void operator()(const Sum& /*op*/) {
    require_count(1, 1);
    Exprs shape = in(0);
    SymbolicTerm term{.factors = {{0, symbolic_coordinates(shape.size())}}};
    size_t least = 0;
    for (Expr& given : node_.attributes["axes"]) {
      const size_t axis = axis_of(given, shape.size());
      require_ranks(axis >= std::exchange(least, axis + 1));
      given = static_cast<int64_t>(axis);
      term.factors[0].position[axis] = summation_index(term.summed.size());
      term.summed.push_back(std::exchange(shape[axis], 1));
    }
    require_ranks(!term.summed.empty());
    set_shape(shape);
    node_.formula = {term};
  }

  void operator()(const Concat& /*op*/) {
    require_ranks(!node_.operands.empty());
    const size_t axis = settle_axis(in(0).size());
    Exprs shape = in(0);
    shape[axis] = 0;
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      require_ranks(in(i).size() == shape.size());
      Exprs source = symbolic_coordinates(shape.size());
      source[axis] = source[axis] - shape[axis];
      node_.formula.push_back(
          {.factors = {{i, source}}, .mask = inside({&source[axis], 1}, {&in(i)[axis], 1})});
      const Expr end = shape[axis] + in(i)[axis];
      shape[axis] = in(i)[axis];
      require(all_equal(shape, in(i)));
      shape[axis] = end;
    }
    set_shape(shape);
  }

  void operator()(const Conv& /*op*/) {
    const auto [strides, dilations, before, after, groups] = window();
    const Exprs& x = in(0);
    const Exprs& w = in(1);
    require(equal(x[1], w[1] * groups));
    Exprs shape{x[0], w[0]};
    Exprs source{coordinate(0), group_start(groups, w[0] / groups, w[1]) + summation_index(0)};
    Exprs tap{coordinate(1), summation_index(0)};
    for (size_t i = 0; i < strides.size(); ++i) {
      require(0 <= after[i]);
      const Expr room = x[i + 2] + before[i] + after[i] - (w[i + 2] - 1) * dilations[i] - 1;
      shape.push_back(room / strides[i] + 1);
      tap.push_back(summation_index(i + 1));
      source.push_back(coordinate(i + 2) * strides[i] + tap.back() * dilations[i] - before[i]);
    }
    set_shape(shape);
    add_products({.factors = {{0, source}, {1, tap}}, .summed = part(w, 1)});
  }

  void operator()(const ConvTranspose& /*op*/) {
    const auto [strides, dilations, before, after, groups] = window();
    const Exprs& x = in(0);
    const Exprs& w = in(1);
    require(equal(x[1], w[0]));
    SymbolicTerm term{.summed = chain(Exprs{w[0] / groups}, part(w, 2))};
    Exprs shape{x[0], w[1] * groups};
    const Expr channel = group_start(groups, w[1], term.summed[0]) + summation_index(0);
    Exprs source{coordinate(0), channel};
    Exprs tap{channel, coordinate(1) - group_start(groups, w[1], w[1])};
    for (size_t i = 0; i < strides.size(); ++i) {
      require(0 < after[i] + strides[i]);
      shape.push_back((x[i + 2] - 1) * strides[i] + (w[i + 2] - 1) * dilations[i] + 1 - before[i] -
                      after[i]);
      tap.push_back(summation_index(i + 1));
      const Expr spread = coordinate(i + 2) + before[i] - tap.back() * dilations[i];
      term.mask = term.mask && equal(spread % strides[i], 0);
      source.push_back(spread / strides[i]);
    }
    set_shape(shape);
    term.factors = {{0, source}, {1, tap}};
    add_products(std::move(term));
  }

  void operator()(const Pointwise& /*op*/) {
    require_count(1, 1);
    set_shape(in(0));
  }

  template <class T>
    requires(std::same_as<T, Patch> || std::same_as<T, Opaque>)
  void operator()(const T& /*op*/) {
    throw IrError("cannot stand in a rule");
  }

 private:
  struct SymbolicWindow {
    Exprs strides, dilations, before, after;
    Expr groups;
  };

  [[nodiscard]] const Exprs& in(size_t operand) const { return node_.operands[operand]->shape; }
  void require(const Expr& condition) { node_.valid = node_.valid && condition; }
  static void require_ranks(bool suitable) {
    if (!suitable) throw IrError("does not suit the ranks of its operands");
  }
  void require_count(size_t min, size_t max) const {
    require_operands(std::vector<Extents>(node_.operands.size()), min, max);
  }

  void set_shape(Exprs shape) {
    require_ranks(shape.size() <= kMaxRank);
    for (const Expr& extent : shape) require(1 <= extent);
    out_ = symbolic_coordinates(shape.size());
    node_.shape = std::move(shape);
  }

  Exprs& attribute(const char* name, size_t length, int64_t fallback) {
    Exprs& values = node_.attributes[name];
    if (values.empty()) values.assign(length, fallback);
    require_ranks(values.size() == length);
    return values;
  }

  size_t settle_axis(size_t rank) {
    Expr& given = attribute("axis", 1, 0).front();
    const size_t axis = axis_of(given, rank);
    given = static_cast<int64_t>(axis);
    return axis;
  }

  Exprs broadcast(const Exprs& a, const Exprs& b) {
    if (a.size() < b.size()) return broadcast(b, a);
    Exprs result = a;
    for (size_t axis = 0; axis < b.size(); ++axis) {
      Expr& extent = result[a.size() - b.size() + axis];
      require(equal(extent, b[axis]) || equal(extent, 1) || equal(b[axis], 1));
      if (!b[axis].is(1)) extent = choice(equal(extent, 1), b[axis], extent);
    }
    return result;
  }

  static Exprs broadcast_position(const Exprs& result, const Exprs& operand) {
    Exprs source;
    for (size_t axis = result.size() - operand.size(); const Expr& extent : operand) {
      const bool full = extent.digest() == result[axis].digest();
      source.push_back(full ? coordinate(axis) : choice(equal(extent, 1), 0, coordinate(axis)));
      ++axis;
    }
    return source;
  }

  [[nodiscard]] SymbolicTerm::Read broadcast_read(size_t operand) const {
    return {operand, broadcast_position(node_.shape, in(operand))};
  }

  SymbolicWindow window() {
    require_count(2, 3);
    const size_t rank = in(0).size();
    require_ranks(rank >= 3 && rank <= 5 && in(1).size() == rank);
    SymbolicWindow window{attribute("strides", rank - 2, 1), attribute("dilations", rank - 2, 1),
                          attribute("before", rank - 2, 0), attribute("after", rank - 2, 0),
                          attribute("groups", 1, 1).front()};
    for (size_t i = 0; i < rank - 2; ++i) {
      require(1 <= window.strides[i] && 1 <= window.dilations[i] && 0 <= window.before[i]);
    }
    require(1 <= window.groups && equal(in(1)[0] % window.groups, 0));
    return window;
  }

  /// `step` times the group of the output channel. For a few groups this is a sum of steps, which
  /// keeps the arithmetic linear.
  static Expr group_start(const Expr& groups, const Expr& filters, const Expr& step) {
    constexpr int64_t kFew = 16;
    if (!groups.is_constant() || groups.number() > kFew) return coordinate(1) / filters * step;
    Expr start;
    for (int64_t group = 1; group < groups.number(); ++group) {
      start = start + choice(filters * group <= coordinate(1), step, 0);
    }
    return start;
  }

  void add_products(SymbolicTerm term) {
    term.mask = term.mask && inside(part(term.factors[0].position, 2), part(in(0), 2));
    node_.formula = {std::move(term)};
    if (node_.operands.size() < 3) return;
    require(all_equal(in(2), {&node_.shape[1], 1}));
    node_.formula.push_back({.factors = {{2, {coordinate(1)}}}});
  }

  SymbolicNode& node_;
  Exprs out_;
};

std::string identity_of(const SymbolicNode& node) {
  if (const Input* variable = node.variable()) return variable->name;
  if (const auto* literal = node.as<Literal>()) {
    return fmt::format("{}{}", literal->shape, literal->values);
  }
  const auto* pointwise = node.as<Pointwise>();
  return pointwise != nullptr
             ? fmt::format("{} {}", pointwise->function, pointwise->alpha.value_or(0))
             : "";
}

}  // namespace

Exprs symbolic_coordinates(size_t rank) {
  Exprs all;
  for (size_t axis = 0; axis < rank; ++axis) all.push_back(coordinate(axis));
  return all;
}

size_t axis_of(const Expr& axis, size_t rank) {
  const int64_t number = axis.number() + (axis.number() < 0 ? static_cast<int64_t>(rank) : 0);
  if (number < 0 || std::cmp_greater_equal(number, rank)) {
    throw IrError("finds no axis {} among {}", axis.number(), rank);
  }
  return number;
}

SymbolicTensor make_symbolic(Op op, std::vector<SymbolicTensor> operands,
                             SymbolicAttributes attributes) {
  SymbolicNode node{
      .op = std::move(op), .operands = std::move(operands), .attributes = std::move(attributes)};
  try {
    std::visit(Definition(node), node.op);
    if (node.valid.is(0)) throw IrError("does not suit the shapes of its operands");
  } catch (const IrError& error) {
    throw IrError("{} {}", name_of(node.op), error.what());
  }
  node.digest = node.op_digest = Digest::of(name_of(node.op)).then(Digest::of(identity_of(node)));
  for (const auto& [name, values] : node.attributes) {
    node.digest = node.digest.then(Digest::of(name));
    for (const Expr& value : values) node.digest = node.digest.then(value.digest());
  }
  for (const SymbolicTensor& operand : node.operands) {
    node.digest = node.digest.then(operand->digest);
  }
  return std::make_shared<const SymbolicNode>(std::move(node));
}

}  // namespace tensormend
