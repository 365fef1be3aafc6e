#include "tests/support/node_tests.h"

#include <algorithm>
#include <ranges>

#include "base/mapped_file.h"
#include "base/scratch_folder.h"
#include "onnx_io/known_operators.h"
#include "onnx_io/read.h"

namespace tensormend::test {
namespace {

namespace fs = std::filesystem;

std::string field(int number, std::string_view content) {
  std::string bytes(1, static_cast<char>(number << 3 | 2));
  size_t length = content.size();
  for (; length >= 0x80; length >>= 7) bytes += static_cast<char>(length | 0x80);
  return bytes + static_cast<char>(length) + std::string(content);
}

/// Protobuf merges what is appended to a message, which turns a test's tensors into initializers.
onnx_io::Model with_test_data(const fs::path& folder) {
  constexpr int kGraph = 7;
  constexpr int kInitializer = 5;
  constexpr int kName = 8;
  std::string bytes(MappedFile::open(folder / "model.onnx").text());
  for (const fs::directory_entry& file : fs::directory_iterator(folder / "test_data_set_0")) {
    const std::string name = field(kName, "data " + file.path().stem().string());
    bytes += field(kGraph, field(kInitializer, std::string(MappedFile::open(file).text()) + name));
  }
  return onnx_io::read_model(ScratchFolder().write("model.onnx", bytes));
}

Array stored(const onnx_io::Model& model, const std::string& stem) {
  return std::ranges::find(model.graph.initializers, "data " + stem, &onnx_io::StoredTensor::name)
      ->array;
}

/// All data of the result's type.
void convert_to_floats(NodeTest& test) {
  const ElementType type = test.outputs.front().type;
  const auto convert = [&](Array& array) {
    if (array.type == type)
      array = Array::generate(ElementType::Float, array.shape, std::bind_front(&Array::at, array));
  };
  std::ranges::for_each(std::views::values(test.inputs), convert);
  std::ranges::for_each(test.outputs, convert);
  for (auto* ports : {&test.model.graph.inputs, &test.model.graph.outputs}) {
    for (onnx_io::ValueInfo& port : *ports) {
      if (port.type.element == type) port.type.element = ElementType::Float;
    }
  }
}

}  // namespace

onnx_io::Model NodeTest::with_constants(size_t kept) const {
  onnx_io::Model result = model;
  result.graph.inputs.resize(std::min<size_t>(model.graph.inputs.size(), kept));
  for (const onnx_io::ValueInfo& input : model.graph.inputs | std::views::drop(kept)) {
    result.add_initializer({.name = input.name, .array = inputs.at(input.name)});
  }
  return result;
}

std::vector<onnx_io::Import> NodeTest::imports() const {
  std::vector models{model};
  if (inputs.size() > 1) models.push_back(with_constants());
  // Their results' shapes depend on the first input's elements.
  if (name.contains("range") || name.contains("constantofshape")) models = {with_constants(0)};
  // ONNX has no shape rule for it, so a run has to show the result's shape.
  onnx_io::Observed observed;
  if (name.contains("group_normalization"))
    observed.types[model.graph.outputs[0].name] = model.graph.outputs[0].type;
  return each(models, [&](const onnx_io::Model& form) {
    return onnx_io::import_model(form, onnx_io::Rules::All, observed);
  });
}

std::vector<NodeTest> node_tests() {
  std::vector<NodeTest> tests;
  std::error_code missing;
  for (const fs::path& folder :
       fs::directory_iterator(fs::path(ONNX_TEST_DATA) / "node", missing)) {
    NodeTest test{folder.filename(), onnx_io::read_model(folder / "model.onnx")};
    const onnx_io::Graph& graph = test.model.graph;
    const auto is_tensor = [](const onnx_io::ValueInfo& info) {
      return size_of(info.type.element) != 0;
    };
    if (!std::ranges::all_of(chain(graph.inputs, graph.outputs), is_tensor)) continue;
    const onnx_io::Model data = with_test_data(folder);
    for (const auto& [i, input] : std::views::enumerate(graph.inputs))
      test.inputs[input.name] = stored(data, fmt::format("input_{}", i));
    for (size_t i = 0; i < graph.outputs.size(); ++i)
      test.outputs.push_back(stored(data, fmt::format("output_{}", i)));
    tests.push_back(std::move(test));
  }
  return tests;
}

std::vector<NodeTest> node_tests_for_kernels() {
  std::vector<NodeTest> tests = node_tests();
  for (NodeTest& test : tests) {
    if (test.name.contains("einsum") || test.name.ends_with("_pad")) convert_to_floats(test);
    if (!test.name.starts_with("test_not_")) continue;
    test.model.opsets[0].version = onnx_io::kFirstOpset;
    test.model.graph.nodes[0].opaque = false;
  }
  return tests;
}

}  // namespace tensormend::test
