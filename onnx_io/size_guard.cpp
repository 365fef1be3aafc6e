#include "onnx_io/size_guard.h"

#include <ranges>

#include "mltp/build.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/parts.h"
#include "onnx_io/symbolic_import.h"

namespace tensormend::onnx_io {

void SizedRegion::add_input(const std::string& name, const Extents& extents) {
  for (const auto& [axis, extent] : std::views::enumerate(inputs[name] = extents)) {
    if (extent.dynamic()) symbols.try_emplace(extent, name, axis);
  }
}

void SizedRegion::require_positive(const Indices& sizes) {
  for (const Index& size : sizes) {
    for (const Index& symbol : outer_symbols(size)) {
      const bool defined = atom_of(symbol).kind == Index::Atom::Kind::Defined;
      const Index& value = defined ? atom_of(symbol).left : symbol;
      if (conditions.insert(value - 1).second && defined) require_positive({value});
    }
  }
}

std::vector<size_t> find_replaced_nodes(const Import& import, const NamedTensor& mutant) {
  const auto producers = producers_of(import.model.graph);
  const std::vector<std::string> inputs = inputs_of(mutant.tensor);
  std::vector<size_t> indices;
  for (std::vector pending{mutant.name}; !pending.empty();) {
    const std::string name = pending.back();
    pending.pop_back();
    if (std::ranges::contains(inputs, name)) continue;
    indices.push_back(producers.at(name));
    pending.append_range(inputs_of(import.lowerings[indices.back()]));
  }
  return indices;
}

SizedRegion SizedRegion::of(const Import& import, const FiniteRegion& region,
                            const WantedSizes& wanted) {
  std::vector<bool> chosen(import.lowerings.size());
  for (const size_t i : region.nodes) chosen[i] = true;
  // A mutant can start in an earlier region, and relies on the premises of each node it replaces.
  for (const NamedTensor& mutant : region.replacements) {
    for (const size_t i : find_replaced_nodes(import, mutant)) chosen[i] = true;
  }
  const std::vector<Part> parts = parts_of(import.model.graph, chosen);
  if (parts.size() != 1) throw IrError("it cannot be put behind a test of its sizes");
  const Import own = import_of(import, parts.front());

  SizedRegion sized;
  for (const ValueInfo& input : own.model.graph.inputs)
    sized.add_input(input.name, own.extents.at(input.name));
  Mask guard = wanted ? wanted(own, region.replacements) : Mask();
  for (const std::optional<Mask>& premise : own.premises) {
    if (!premise) throw IrError("the extents around it are not known");
    guard.require(*premise);
  }
  for (const auto& [name, program] : region.replacements) {
    sized.replacements.push_back({name, in_place_of(own, name, program, guard)});
    sized.require_positive(indices_in(sized.replacements.back().tensor));
  }
  for (const Extents& extents : std::views::values(own.extents)) sized.require_positive(extents);
  sized.conditions.insert_range(guard.conditions());
  return sized;
}

Value SizedRegion::admitted(Builder& builder) const {
  SizeBuilder sizes(builder, symbols, SizeBuilder::Ranks::Untested);
  std::vector<Value> margins{sizes.list({std::from_range, conditions})};
  const auto require_equal = [&](const Value& actual, const Index& expected) {
    margins.push_back(builder.node("Sub", {actual, sizes.list({expected})}, {}));
    margins.push_back(builder.node("Neg", {margins.back()}, {}));
  };
  for (const auto& [name, extents] : inputs) {
    require_equal(builder.node("Shape", {builder.node("Shape", {{name}}, {})}, {}),
                  std::ssize(extents));
    for (const auto& [axis, extent] : std::views::enumerate(extents))
      require_equal(sizes.extent_of(name, axis), extent);
  }
  const Value all = builder.node("Concat", margins, {}, {{"axis", int64_t{0}}});
  const Value least =
      builder.node("ReduceMin", {builder.node("Cast", {all}, {}, {{"to", int64_t{1}}})}, {},
                   {{"keepdims", int64_t{0}}});
  return builder.node("Less", {builder.constant(Array::of({}, {-1})), least}, {});
}

}  // namespace tensormend::onnx_io
