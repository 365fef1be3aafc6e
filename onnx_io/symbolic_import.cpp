#include "onnx_io/symbolic_import.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "mltp/build.h"
#include "onnx_io/infer_extents.h"
#include "onnx_io/sensitivity.h"

namespace tensormend::onnx_io {
namespace {

/// Their integer inputs are sizes, but for the data that most of them have first.
constexpr auto kShapeTakers = std::to_array<std::string_view>(
    {"ConstantOfShape", "Expand", "Pad", "Range", "Reshape", "Resize", "Slice", "Split", "Tile"});

class SymbolTable {
 public:
  /// For a list of numbers, as each run has it.
  std::optional<Indices> numbers_for(std::span<const Shape> runs) {
    Indices numbers;
    if (std::ranges::any_of(runs,
                            [&](const Shape& run) { return run.size() != runs.front().size(); }))
      return std::nullopt;
    for (size_t i = 0; i < runs.front().size(); ++i) {
      const Shape values = each(runs, [&](const Shape& run) { return run[i]; });
      const auto [least, most] = std::ranges::minmax(values);
      if (least == most) {
        numbers.emplace_back(std::clamp(least, -kMaxElements, kMaxElements));
      } else if (values.front() >= 1 && most <= kMaxExtent) {
        numbers.push_back(
            Index::symbol(ids_.try_emplace(values, ids_.size()).first->second, values.front()));
      } else {
        return std::nullopt;
      }
    }
    return numbers;
  }

 private:
  std::map<Shape, size_t> ids_;
};

Array array_of(const Import& import, const std::string& name) {
  const Indices& sizes = import.sizes.at(name);
  return Array::generate(import.type_of(name), import.extents.at(name).typical(),
                         [&](int64_t i) { return static_cast<double>(sizes[i].typical()); });
}

void take_seen_extents(Import& import, const std::string& name) {
  const auto seen = import.sightings->extents.find(name);
  if (seen != import.sightings->extents.end() && !import.constants.contains(name))
    import.extents[name] = seen->second;
}

void take_seen_sizes(Import& import, const std::string& name) {
  const auto seen = import.sightings->elements.find(name);
  if (seen != import.sightings->elements.end() && import.extents.contains(name))
    import.sizes.try_emplace(name, seen->second);
}

/// Whether the node's output follows from shapes alone, and has got its sizes.
bool infers_sizes(const Site& site) try {
  const std::string& name = site.node.outputs.front();
  const auto seen = site.import.sightings->elements.find(name);
  if (seen == site.import.sightings->elements.end()) return false;
  const Indices sizes = infer_sizes(site);
  Site::require(each(sizes, &Index::typical) == each(seen->second, &Index::typical));
  site.import.sizes[name] = sizes;
  return true;
} catch (const IrError&) {
  return false;
}

/// A value that was taken for data is wanted as sizes. Those can only be read as a part starts, so
/// its own node must be outside the part.
void read_as_sizes(Import& import, const std::string& name) {
  if (import.sizes.contains(name) || import.constants.contains(name)) return;
  take_seen_sizes(import, name);
  for (auto [node, premise] : std::views::zip(import.model.graph.nodes, import.premises)) {
    if (import.sizes.contains(name) && std::ranges::contains(node.outputs, name)) premise.reset();
  }
}

/// Replaces what was seen of a node's outputs by what follows from its inputs, and lowers it. Each
/// rule must give what was seen at the typical sizes. Throws IrError if there is none.
Tensor infer(const Node& node, Import& import, Mask& premise) {
  const std::string& first = node.outputs.front();
  Site::require(!node.opaque && import.extents.contains(first));
  const Site site{node, import, import.extents.at(first).typical(), import.extents.at(first),
                  &premise};
  if (infers_sizes(site)) return nullptr;
  Site::require(is_allowed(site.shape));
  if (std::ranges::contains(kShapeTakers, node.op_type)) {
    for (const std::string& name :
         node.inputs | std::views::drop(node.is("Range") || node.is("ConstantOfShape") ? 0 : 1))
      read_as_sizes(import, name);
  }
  const std::vector<Extents> inferred = infer_extents(site);
  for (const auto& [name, extents] : std::views::zip(node.outputs, inferred)) {
    Site::require(import.shape_of(name) == extents.typical());
    import.extents[name] = extents;
  }
  const Tensor lowering = lower(node, import, &premise);
  Site::require(lowering || !inferred.empty());
  if (lowering) import.extents[first] = lowering->extents;
  return lowering;
}

}  // namespace

Sightings compare_runs(std::span<const Sighting> runs) {
  Sightings sightings;
  SymbolTable symbols;
  // In one order, so that the symbols' numbers are the same each time.
  for (const auto& [name, type] : std::map(std::from_range, runs.front().types)) {
    std::vector<Shape> shapes;
    std::vector<Shape> elements;
    for (const Sighting& run : runs) {
      shapes.push_back(run.types.at(name).shape().value_or(Shape()));
      if (run.elements.contains(name)) elements.push_back(run.elements.at(name));
    }
    sightings.types[name] = type.element;
    const std::optional<Indices> extents = symbols.numbers_for(shapes);
    if (!extents) continue;
    sightings.extents[name] = *extents;
    if (elements.size() < runs.size()) continue;
    if (auto numbers = symbols.numbers_for(elements))
      sightings.elements[name] = std::move(*numbers);
  }
  return sightings;
}

Import import_with_symbols(Model model, std::shared_ptr<const Sightings> sightings) {
  mark_opaque_nodes(model);
  Import import = with_constants(std::move(model));
  import.types = infer_types(import.model, Rules::Trusted);
  for (const auto& [name, type] : sightings->types) import.types[name].element = type;
  import.exactness = analyze_sensitivity(import.model).exactness;
  import.sightings = std::move(sightings);
  lower_with_symbols(import);
  return import;
}

void lower_with_symbols(Import& import, const NameSet& given_sizes) {
  for (const ValueInfo& input : import.model.graph.inputs) {
    take_seen_extents(import, input.name);
    if (given_sizes.contains(input.name)) take_seen_sizes(import, input.name);
  }
  for (const Node& node : import.model.graph.nodes) {
    const auto take_seen = [&] {
      for (const std::string& name : node.outputs) take_seen_extents(import, name);
    };
    Tensor& lowering = import.lowerings.emplace_back();
    std::optional<Mask>& premise = import.premises.emplace_back(Mask());
    take_seen();
    if (node.outputs.empty() || import.constants.contains(node.outputs.front())) continue;
    try {
      lowering = infer(node, import, premise.emplace());
    } catch (const IrError&) {
      premise.reset();
      take_seen();
    }
  }
}

Import with_sightings(const Import& import, std::shared_ptr<const Sightings> sightings) {
  Import other{.model = import.model,
               .types = import.types,
               .constants = import.constants,
               .widened = import.widened,
               .exactness = import.exactness,
               .filter_norms = import.filter_norms,
               .sightings = std::move(sightings)};
  lower_with_symbols(other);
  return other;
}

Tensor in_place_of(const Import& import, const std::string& name, const Tensor& mutant,
                   Mask& guard) {
  if (!import.dynamic()) return mutant;
  const Tensor x = varying_nodes(mutant).front();
  Binding symbols;
  for (const auto& [own, extent] :
       std::views::zip(x->extents, import.extents.at(x->variable()->name))) {
    if (own.dynamic())
      guard.require(symbols.try_emplace(own, extent).first->second - own.range().min);
    guard.require_equal(own.bind(symbols), extent);
  }
  const Extents& wanted = import.extents.at(name);
  const Tensor bound = with_symbols(mutant, symbols);
  for (const auto& [own, extent] : std::views::zip(bound->extents, wanted))
    guard.require_equal(own, extent);
  return view(bound, wanted, coordinates(wanted));
}

Import at_typical_sizes(Import import) {
  for (const std::string& name : std::views::keys(import.sizes))
    import.constants[name] = {array_of(import, name), name};
  for (const auto& [name, extents] : import.extents)
    import.types[name] = TensorType::of(import.type_of(name), extents.typical());
  for (Tensor& lowering : import.lowerings) {
    if (lowering) lowering = at_typical_sizes(lowering);
  }
  return {std::move(import.model),       std::move(import.types),   std::move(import.constants),
          std::move(import.lowerings),   std::move(import.widened), std::move(import.exactness),
          std::move(import.filter_norms)};
}

Model with_typical_inputs(Model model, const Import& import) {
  if (!import.dynamic()) return model;
  for (ValueInfo& input : std::exchange(model.graph.inputs, {})) {
    if (import.sizes.contains(input.name)) {
      model.add_initializer({.name = input.name, .array = array_of(import, input.name)});
    } else {
      input.type =
          TensorType::of(input.type.element, import.shape_of(input.name).value_or(Shape()));
      model.graph.inputs.push_back(std::move(input));
    }
  }
  return model;
}

}  // namespace tensormend::onnx_io
