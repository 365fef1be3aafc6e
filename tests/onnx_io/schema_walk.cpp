// A program of its own, so that no other test has to parse ONNX's and protobuf's headers.

#include <gtest/gtest.h>
#include <onnx/defs/schema.h>

#include <map>

#include "onnx_io/known_operators.h"
#include "onnx_io/lower.h"
#include "onnx_io/randomness.h"

namespace tensormend::onnx_io {
namespace {

/// With a value of the right type.
Attribute sample_of(const onnx::OpSchema::Attribute& formal) {
  using Proto = onnx::AttributeProto;
  const std::map<Proto::AttributeType, Attribute::Value> values{
      {Proto::INT, int64_t{1}},
      {Proto::FLOAT, 1.0F},
      {Proto::STRING, formal.default_value.s()},
      {Proto::INTS, Shape{1}},
      {Proto::FLOATS, std::vector{1.0F}},
      {Proto::TENSOR, StoredTensor{}},
      {Proto::GRAPH, std::vector<Graph>(1)}};
  return {formal.name, values.contains(formal.type) ? values.at(formal.type) : Attribute::Value()};
}

/// With all that the schema allows.
Node fullest_node(const onnx::OpSchema& schema) {
  Node node{.op_type = schema.Name()};
  node.inputs.resize(schema.inputs().size(), "x");
  node.outputs.resize(schema.outputs().size(), "y");
  for (const auto& [name, formal] : schema.attributes()) {
    node.attributes.push_back(sample_of(formal));
  }
  return node;
}

const onnx::OpSchema* schema_at(std::string_view name, int64_t opset) {
  return onnx::OpSchemaRegistry::Schema(std::string(name), static_cast<int>(opset), "");
}

/// Those in force at an opset. For one that ONNX does not have yet, they are its newest.
std::vector<const onnx::OpSchema*> schemas_at(int64_t opset) {
  static const std::vector<onnx::OpSchema> kNewest = onnx::OpSchemaRegistry::get_all_schemas();
  std::vector<const onnx::OpSchema*> schemas;
  for (const onnx::OpSchema& newest : kNewest) {
    const onnx::OpSchema* schema = schema_at(newest.Name(), opset);
    if (newest.domain().empty() && schema != nullptr) schemas.push_back(schema);
  }
  return schemas;
}

TEST(Schemas, AVersionIsUnderstoodWithAllItsAttributesIfTheTableListsIt) {
  int understood = 0;
  for (int64_t opset = 1; opset <= kLastOpset + 5; ++opset) {
    for (const onnx::OpSchema* schema : schemas_at(opset)) {
      const KnownOperator* row = known_operator(schema->Name());
      const bool listed = row != nullptr && schema->SinceVersion() <= row->version &&
                          opset >= kFirstOpset && opset <= kLastOpset && !schema->Deprecated();
      EXPECT_EQ(is_understood(fullest_node(*schema), opset), listed)
          << schema->Name() << " in opset " << opset;
      understood += listed ? 1 : 0;
    }
  }
  EXPECT_GT(understood, 3000);
}

TEST(Schemas, TheTableLacksNoVersionUpToTheLastOpset) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  ASSERT_GE(ranges.at("").second, kLastOpset) << "ONNX would answer with older schemas";
  for (const onnx::OpSchema* schema : schemas_at(kLastOpset)) {
    const KnownOperator* row = known_operator(schema->Name());
    EXPECT_TRUE(row != nullptr && schema->SinceVersion() <= row->version)
        << "read what version " << schema->SinceVersion() << " of " << schema->Name() << " changes";
  }
}

TEST(Schemas, AnyDepartureFromASchemaMakesANodeOpaque) {
  for (int64_t opset = kFirstOpset; opset <= kLastOpset; ++opset) {
    for (const onnx::OpSchema* schema : schemas_at(opset)) {
      const auto expect_opaque = [&](const char* departure, auto change) {
        Node node = fullest_node(*schema);
        change(node);
        EXPECT_FALSE(is_understood(node, opset)) << node.op_type << opset << ": " << departure;
      };
      expect_opaque("a new attribute", [](Node& n) { n.attributes.push_back({"novel", 1.0F}); });
      expect_opaque("another domain", [](Node& n) { n.domain = "my"; });
      if (schema->attributes().empty()) continue;
      expect_opaque("an attribute twice", [](Node& n) { n.attributes.push_back(n.attributes[0]); });
      expect_opaque("another type", [](Node& n) {
        Attribute::Value& value = n.attributes[0].value;
        value = std::holds_alternative<float>(value) ? Attribute::Value(int64_t{1}) : 1.0F;
      });
    }
  }
}

TEST(Schemas, AnOperatorWithASeedIsRandom) {
  int seeded = 0;
  for (const onnx::OpSchema* schema : schemas_at(kLastOpset)) {
    const bool has_seed = schema->attributes().contains("seed");
    EXPECT_EQ(is_random(fullest_node(*schema)), has_seed) << schema->Name();
    seeded += has_seed ? 1 : 0;
  }
  EXPECT_GT(seeded, 0);
}

TEST(Schemas, ALoweredNodeIsAsWellUnderstoodInABlankModel) {
  std::vector<std::string_view> names;
  for (const Function& function : functions()) names.push_back(function.name);
  for (const auto table : {layout_lowerings(), arithmetic_lowerings()}) {
    for (const Lowering& lowering : table) names.push_back(lowering.op_type);
  }
  for (const std::string_view name : names) {
    const Node node = fullest_node(*schema_at(name, kLastOpset));
    EXPECT_EQ(is_understood(node, blank_model(kLastOpset).opset()), is_understood(node, kLastOpset))
        << name;
  }
}

}  // namespace
}  // namespace tensormend::onnx_io
