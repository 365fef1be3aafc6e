#include <onnx/defs/schema.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/overloaded.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/known_operators.h"
#include "onnx_io/quantization.h"

namespace tensormend::onnx_io {
namespace {

bool lists(std::string_view listed, const Attribute& attribute) {
  if (listed == "*") return true;
  const auto* text = std::get_if<std::string>(&attribute.value);
  for (const auto word : std::views::split(listed, ' ')) {
    const std::string_view entry(word);
    const size_t sign = entry.find('=');
    if (entry.substr(0, sign) != attribute.name) continue;
    if (sign == std::string_view::npos) return true;
    return text != nullptr &&
           std::ranges::any_of(std::views::split(entry.substr(sign + 1), '|'),
                               [&](auto choice) { return std::string_view(choice) == *text; });
  }
  return false;
}

/// `Node::get` would take an attribute of another type for an absent one.
bool has_type(const Attribute& attribute, onnx::AttributeProto::AttributeType type) {
  using Proto = onnx::AttributeProto;
  const Overloaded matches{[&](std::monostate) {
                             return type == Proto::STRINGS || type == Proto::SPARSE_TENSOR ||
                                    type == Proto::TYPE_PROTO;
                           },
                           [&](int64_t) { return type == Proto::INT; },
                           [&](float) { return type == Proto::FLOAT; },
                           [&](const std::string&) { return type == Proto::STRING; },
                           [&](const Shape&) { return type == Proto::INTS; },
                           [&](const std::vector<float>&) { return type == Proto::FLOATS; },
                           [&](const StoredTensor&) { return type == Proto::TENSOR; },
                           [&](const std::vector<Graph>&) { return type == Proto::GRAPH; }};
  return std::visit(matches, attribute.value);
}

bool fits_schema(const Node& node, const onnx::OpSchema& schema) {
  std::ptrdiff_t matched = 0;
  for (const auto& [name, formal] : schema.attributes()) {
    const auto given = std::ranges::find(node.attributes, name, &Attribute::name);
    if (given == node.attributes.end() ? formal.required : !has_type(*given, formal.type)) {
      return false;
    }
    matched += given == node.attributes.end() ? 0 : 1;
  }
  const auto within = [](size_t count, int least, int most) {
    return std::cmp_greater_equal(count, least) && std::cmp_less_equal(count, most);
  };
  return matched == std::ssize(node.attributes) &&
         within(node.inputs.size(), schema.min_input(), schema.max_input()) &&
         within(node.outputs.size(), schema.min_output(), schema.max_output());
}

void mark_nodes(Graph& graph, int64_t opset) {
  for (Node& node : graph.nodes) {
    node.opaque = node.opaque || !(is_understood(node, opset) || is_quantized_by_ort(node));
    for_each_subgraph(node, [&](Graph& subgraph) { mark_nodes(subgraph, opset); });
  }
}

}  // namespace

bool is_understood(const Node& node, int64_t opset) {
  const KnownOperator* known = known_operator(node.op_type);
  if (known == nullptr || !node.standard() || opset < kFirstOpset || opset > kLastOpset) {
    return false;
  }
  const onnx::OpSchema* schema =
      onnx::OpSchemaRegistry::Schema(node.op_type, static_cast<int>(opset), "");
  const auto is_listed = [&](const Attribute& given) { return lists(known->attributes, given); };
  return schema != nullptr && !schema->Deprecated() && schema->SinceVersion() <= known->version &&
         fits_schema(node, *schema) && std::ranges::all_of(node.attributes, is_listed);
}

void mark_opaque_nodes(Model& model) { mark_nodes(model.graph, model.opset()); }

}  // namespace tensormend::onnx_io
