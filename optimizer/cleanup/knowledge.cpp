#include "optimizer/cleanup/knowledge.h"

#include <algorithm>

#include "onnx_io/limits.h"
#include "onnx_io/types.h"
#include "optimizer/cleanup/passes.h"

namespace tensormend {
namespace {

using onnx_io::Dimension;

constexpr std::string_view kSymbolPrefix = "tensormend#";

/// Python's slicing, with a step of 1.
Knowledge::Extents sliced(const std::vector<Dimension>& all, int64_t start, int64_t end) {
  const int64_t size = std::ssize(all);
  const auto place = [&](int64_t i) { return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size); };
  return {
      .entries = {all.begin() + place(start), all.begin() + std::max(place(start), place(end))}};
}

}  // namespace

Knowledge::Knowledge(const onnx_io::Model& model) : model_(model), values_(constants_of(model)) {
  for (const onnx_io::StoredTensor& tensor : model.graph.initializers) {
    types_[tensor.name] = {.name = tensor.name,
                           .type = onnx_io::TensorType::of(tensor.array.type, tensor.array.shape)};
  }
  for (const onnx_io::ValueInfo& input : model.graph.inputs) {
    // ONNX's shape rules need a type for each operand, and the input of a body may have none.
    const bool untyped = input.type.element == ElementType::Undefined && input.rest.empty();
    if (!untyped && !values_.contains(input.name)) set_type(input);
  }
}

void Knowledge::set_type(onnx_io::ValueInfo info) {
  onnx_io::enforce_limits(info.name, info.type);
  if (info.type.dimensions) {
    for (Dimension& dimension : *info.type.dimensions) {
      if (dimension.extent >= 0 || dimension.symbol.starts_with(kSymbolPrefix)) continue;
      dimension = {.symbol = fmt::format("{}{}", kSymbolPrefix, symbols_++)};
    }
  }
  types_[info.name] = info;
}

void Knowledge::set_value(const std::string& name, const Array& value) {
  values_[name] = value;
  types_[name] = {.name = name, .type = onnx_io::TensorType::of(value.type, value.shape)};
}

const Array* Knowledge::value(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

onnx_io::TensorType Knowledge::type(const std::string& name) const {
  const auto found = types_.find(name);
  return found == types_.end() ? onnx_io::TensorType{} : found->second.type;
}

std::optional<Knowledge::Extents> Knowledge::extents(const std::string& name) const {
  if (const auto found = extents_.find(name); found != extents_.end()) return found->second;
  const Array* array = value(name);
  if (array == nullptr || array->type != ElementType::Int64 || array->shape.size() > 1 ||
      std::cmp_greater(array->size(), onnx_io::kRankLimit)) {
    return std::nullopt;
  }
  Extents known{.scalar = array->shape.empty()};
  for (const int64_t number : array->integers()) known.entries.push_back({.extent = number});
  return known;
}

void Knowledge::learn(const onnx_io::Node& node) {
  if (node.standard() && !node.understood()) return;
  std::vector<onnx_io::ValueInfo> reads;
  std::vector<onnx_io::StoredTensor> constants;
  onnx_io::NameSet seen;
  bool typed = true;
  for (const std::string& name : onnx_io::reads_of(node)) {
    if (!seen.insert(name).second) continue;
    const Array* array = value(name);
    if (array != nullptr && array->bytes.size() <= onnx_io::kMaxShapeBytes) {
      constants.push_back({.name = name, .array = *array});
    } else if (types_.contains(name)) {
      reads.push_back(types_.at(name));
    } else {
      typed = false;
    }
  }
  if (!typed) return;
  for (onnx_io::ValueInfo& info :
       onnx_io::infer_outputs(model_, node, std::move(reads), std::move(constants))) {
    if (!info.name.empty() && info.type.element != ElementType::Undefined) {
      set_type(std::move(info));
    }
  }

  const std::optional<Extents> result =
      node.outputs.size() == 1 && node.has_input(0) ? evaluate(node) : std::nullopt;
  if (!result || result->entries.size() > onnx_io::kRankLimit) return;
  if (std::ranges::any_of(result->entries, [](const Dimension& d) { return !d.symbol.empty(); })) {
    extents_[node.outputs[0]] = *result;
    return;
  }
  Array array = Array::list(each(result->entries, &Dimension::extent));
  if (result->scalar) array.shape.clear();
  set_value(node.outputs[0], array);
}

std::optional<Knowledge::Extents> Knowledge::evaluate(const onnx_io::Node& node) const {
  const onnx_io::TensorType source = type(node.inputs[0]);
  if (node.is("Shape") && source.dimensions) {
    return sliced(*source.dimensions, node.get<int64_t>("start"),
                  node.get<int64_t>("end", kMaxExtent));
  }
  if (const auto shape = source.shape(); node.is("Size") && shape) {
    return Extents{.entries = {{.extent = element_count(*shape)}}, .scalar = true};
  }
  std::optional<Extents> result = extents(node.inputs[0]);
  const onnx_io::TensorType target = type(node.outputs[0]);
  if (!result || target.element != ElementType::Int64 || !target.dimensions ||
      target.dimensions->size() > 1) {
    return std::nullopt;
  }
  if (node.is("Concat")) {
    for (const std::string& name : std::span(node.inputs).subspan(1)) {
      const std::optional<Extents> part = extents(name);
      if (!part) return std::nullopt;
      result->entries = chain(std::move(result->entries), part->entries);
    }
  } else if (node.is("Gather") || node.is("Slice")) {
    result = select(node, *result);
  } else if (!node.is("Cast") && !node.is("Identity") && !node.is("Reshape") &&
             !node.is("Squeeze") && !node.is("Unsqueeze")) {
    return std::nullopt;
  }
  if (!result) return std::nullopt;
  result->scalar = target.dimensions->empty();
  return !result->scalar || result->entries.size() == 1 ? result : std::nullopt;
}

std::optional<Knowledge::Extents> Knowledge::select(const onnx_io::Node& node,
                                                    const Extents& from) const {
  const auto list = [&](const char* attribute, size_t i, const Shape& fallback) {
    if (!node.has_input(i)) return node.get(attribute, fallback);
    const Array* array = value(node.inputs[i]);
    return array != nullptr ? array->integers() : Shape{};
  };
  if (node.is("Slice")) {
    const Shape starts = list("starts", 1, {});
    const Shape ends = list("ends", 2, {});
    if (starts.size() != 1 || ends.size() != 1 || list("steps", 4, {1}) != Shape{1}) {
      return std::nullopt;
    }
    return sliced(from.entries, starts[0], ends[0]);
  }
  Extents picked;
  const int64_t size = std::ssize(from.entries);
  for (const int64_t i : list("indices", 1, {})) {
    if (i < -size || i >= size) return std::nullopt;
    picked.entries.push_back(from.entries[floor_mod(i, size)]);
  }
  return picked.entries.empty() ? std::nullopt : std::optional(picked);
}

}  // namespace tensormend
