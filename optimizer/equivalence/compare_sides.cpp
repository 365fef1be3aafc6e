#include "optimizer/equivalence/compare_sides.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/mapped_file.h"
#include "mltp/evaluate.h"
#include "mltp/parse.h"
#include "onnx_io/node_digest.h"
#include "onnx_io/parts.h"
#include "onnx_io/randomness.h"
#include "onnx_io/read.h"
#include "optimizer/reference/reference.h"

namespace tensormend {
namespace {

/// Empty for programs with an opaque operator, or too large to evaluate whole.
std::optional<std::vector<Array>> evaluate_text(std::span<const Tensor> outputs, uint64_t seed) {
  std::vector<Array> results;
  for (const Tensor& output : outputs) {
    const auto opaque = [](const Tensor& node) { return node->as<Opaque>() != nullptr; };
    const Budget budget = VerifyOptions().budget;
    if (std::ranges::any_of(post_order(output), opaque) ||
        static_cast<double>(element_count(output->shape)) > budget.elements ||
        !trace_demand(output, grid_of(whole(output->shape)), budget)) {
      return std::nullopt;
    }
    const auto bindings = [&](const Input& variable) -> Elements<double> {
      return [residues = random_residues(variable, seed)](int64_t i) {
        // Magnitudes from 1/4 to 32 reach both the bends and the flat ends of the functions.
        const uint64_t bits = residues(i).value();
        return std::ldexp(2 * static_cast<double>(bits) / static_cast<double>(kPrime) - 1,
                          static_cast<int>(bits % 8) - 2);
      };
    };
    results.push_back(Array::adopt(ElementType::Double, output->shape, evaluate(output, bindings)));
  }
  return results;
}

/// A variable goes by its name alone, so that the verifier sees one that has two shapes. The text
/// of an opaque operator lacks its attributes, so it is like no other.
std::optional<Digest> by_text(const Node& node) {
  if (node.as<Opaque>() != nullptr) return std::nullopt;
  return node.variable() != nullptr ? Digest::of(node.variable()->name) : node.op_digest;
}

/// An initializer that a caller may override stays an input, but its default must match too.
std::map<std::string, std::optional<Digest>> defaults_of(const onnx_io::Import& import) {
  std::map<std::string, std::optional<Digest>> defaults;
  for (const onnx_io::StoredTensor& tensor : import.model.graph.initializers) {
    if (import.constants.contains(tensor.name)) continue;
    defaults[tensor.name] = Digest::of(tensor.name).then(onnx_io::digest_of(tensor));
  }
  for (const std::string& name : import.model.graph.sparse_initializers) defaults[name];
  return defaults;
}

}  // namespace

Side Side::load(const std::filesystem::path& path, const Options& options) {
  const MappedFile file = MappedFile::open(path);
  const auto is_control = [](unsigned char c) { return c < '\t'; };
  if (path.extension() != ".onnx" && std::ranges::none_of(file.text().substr(0, 64), is_control)) {
    return {.outputs = parse_program(file.text(), path.string())};
  }
  Side side{.as_read = with_parts_inlined(onnx_io::read_model(path))};
  side.import = onnx_io::import_model(at_chosen_shapes(*side.as_read, options));
  auto [outputs, values] = onnx_io::as_program(*side.import);
  side.outputs = std::move(outputs);
  for (const auto& [name, tensor] : values) side.names.try_emplace(tensor->digest, name);
  return side;
}

Comparand Side::comparand(bool by_value) const {
  if (!import || !by_value) return {outputs, names, by_text};
  const auto identity = [&model = *import, defaults = defaults_of(*import)](
                            const Node& node) -> std::optional<Digest> {
    if (const Input* variable = node.variable()) {
      if (node.constant) return model.constants.at(variable->name).array.digest();
      return defaults.contains(variable->name) ? defaults.at(variable->name) : node.op_digest;
    }
    const auto* opaque = node.as<Opaque>();
    if (opaque == nullptr) return node.op_digest;
    const Digest version = Digest::of(fmt::format("{} {}", model.model.opset(), opaque->output));
    return onnx_io::operation_digest(model.model.graph.nodes[opaque->node])
        .transform([&](const Digest& operation) { return operation.then(version); });
  };
  return {outputs, names, identity, true};
}

std::array<std::vector<Array>, 2> run_both(const Sides& sides, std::span<const Part> parts,
                                           const std::function<OnnxRuntime()>& runtime,
                                           const TestInputs& inputs, double seconds) {
  const auto& [a, b] = sides;
  if (a.import && b.import) {
    std::array models{a.import->model, b.import->model};
    for (const Part& part : parts) {
      for (const size_t side : {0, 1}) {
        // Two parts may end at one value, and an output must have a name of its own.
        onnx_io::Graph& graph = models[side].graph;
        const std::string name = fmt::format("tensormend/part{}", graph.outputs.size());
        graph.nodes.push_back(
            {"Identity", {sides[side].names.at(part.ends[side]->digest)}, {name}});
        graph.outputs.push_back({.name = name});
      }
    }
    const OnnxRuntime library = runtime();
    auto [feed, expected] = Reference::of(models[0], library, inputs, seconds);
    if (!std::ranges::all_of(std::span(expected).first(a.outputs.size()), &Array::numeric)) {
      throw InputError("an output is not a tensor of plain numbers");
    }
    Session other(library, onnx_io::with_fixed_seeds(models[1]), Session::Mode::Reference);
    return {std::move(expected), other.run(feed)};
  }
  if (a.import || b.import) throw InputError("a program in text has no values for its weights");
  std::array<std::vector<Array>, 2> results;
  for (const size_t side : {0, 1}) {
    std::vector<Tensor> wanted = sides[side].outputs;
    for (const Part& part : parts) wanted.push_back(part.ends[side]);
    auto values = evaluate_text(wanted, inputs.seed);
    if (!values) throw InputError("one is too large, or has an opaque operator");
    results[side] = std::move(*values);
  }
  return results;
}

}  // namespace tensormend
