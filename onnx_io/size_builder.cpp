#include "onnx_io/size_builder.h"

#include <algorithm>
#include <bit>

namespace tensormend::onnx_io {

// Nothing reshapes these values behind the builder's back, so their shapes are not tracked.
Value SizeBuilder::apply(std::string_view op_type, const std::vector<Value>& inputs) {
  return builder_.node(op_type, inputs, {});
}

Value SizeBuilder::number(int64_t value) { return builder_.constant(Array::list({value})); }

Value SizeBuilder::extent_of(const std::string& name, int64_t axis) {
  if (ranks_ == Ranks::Known) return apply("Gather", {apply("Shape", {{name}}), number(axis)});
  const Value zeros = builder_.constant(Array::list(Shape(kMaxRank + 1, 0)));
  const Value padded =
      builder_.node("Concat", {apply("Shape", {{name}}), zeros}, {}, {{"axis", int64_t{0}}});
  return apply("Gather", {padded, number(axis)});
}

Value SizeBuilder::list(const Indices& sizes) {
  if (std::ranges::none_of(sizes, &Index::dynamic))
    return builder_.constant(Array::list(each(sizes, &Index::fixed)));
  return builder_.node("Concat", each(sizes, [&](const Index& size) { return table(size, {}); }),
                       {}, {{"axis", int64_t{0}}});
}

Value SizeBuilder::table(const Index& index, const Extents& shape) {
  // The small tables are added first.
  std::vector terms(std::from_range, index.multiples());
  std::ranges::stable_sort(terms, {}, [](const Index::Multiple& term) {
    return std::pair(std::popcount(term.atom->variables), term.atom->variables);
  });
  std::optional<Value> sum;
  if (index.constant() != 0 || terms.empty()) sum = number(index.constant());
  for (const auto& [coefficient, atom] : terms) {
    const Value term =
        coefficient == 1 ? of(*atom, shape) : apply("Mul", {of(*atom, shape), number(coefficient)});
    sum = sum ? apply("Add", {*sum, term}) : term;
  }
  return sum.value_or(Value());
}

Value SizeBuilder::table(const Index& index, const Extents& shape, const Mask& where,
                         const Index& otherwise) {
  std::optional<Value> fails;
  for (const Index& condition : where.conditions()) {
    const Value negative = apply(
        "Less", {table(condition - condition.offset(), shape), table(-condition.offset(), shape)});
    fails = fails ? apply("Or", {*fails, negative}) : negative;
  }
  return fails ? apply("Where", {*fails, table(otherwise, shape), table(index, shape)})
               : table(index, shape);
}

Value SizeBuilder::reshaped(const Value& x, const Extents& shape) {
  return builder_.node("Reshape", {x, list(shape)}, shape.typical());
}

Value SizeBuilder::of(const Index::Atom& atom, const Extents& shape) {
  using enum Index::Atom::Kind;
  if (atom.kind == Symbol) {
    const auto source = std::ranges::find(
        sources_, atom.number, [](const auto& entry) { return atom_of(entry.first).number; });
    if (source == sources_.end()) throw IrError("no value tells the extent s{}", atom.number);
    return extent_of(source->second.first, source->second.second);
  }
  if (atom.kind == Variable) {
    const auto scalar = [&](const Index& size) {
      return apply("Reshape", {table(size, {}), list({})});
    };
    Indices along(shape.size(), 1);
    along[atom.number] = -1;
    return apply("Reshape",
                 {apply("Range", {scalar(0), scalar(shape[atom.number]), scalar(1)}), list(along)});
  }
  Value left = table(atom.left, shape);
  const auto larger = [&](const Value& a, const Value& b, bool wanted) {
    return apply("Where", {apply("Less", {a, b}), wanted ? b : a, wanted ? a : b});
  };
  if (atom.kind == Defined) return left;
  if (atom.kind == Product) return apply("Mul", {left, table(atom.right, shape)});
  if (atom.kind == Minimum || atom.kind == Maximum)
    return larger(left, table(atom.right, shape), atom.kind == Maximum);
  // A guard is evaluated for empty tensors too, and a division by zero would end the process.
  const Value divisor = atom.divisor.dynamic() ? larger(table(atom.divisor, shape), number(1), true)
                                               : number(atom.number);
  if (atom.kind == Remainder || atom.kind == Modulus) return apply("Mod", {left, divisor});
  // Div rounds towards zero.
  return apply(
      "Div",
      {atom.left.range().min >= 0 ? left : apply("Sub", {left, apply("Mod", {left, divisor})}),
       divisor});
}

}  // namespace tensormend::onnx_io
