#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "mltp/tensor.h"
#include "onnx_io/model.h"
#include "onnx_io/types.h"

namespace tensormend::onnx_io {

/// What runs at several sizes have shown of a dynamic model's values. A number that was the same in
/// all runs is a constant, and numbers that were equal in each are one symbol. That need not hold
/// at other sizes, so code that relies on it must test it.
struct Sightings {
  std::unordered_map<std::string, ElementType> types;
  std::unordered_map<std::string, Extents> extents;
  std::unordered_map<std::string, Indices> elements;  ///< Of small tensors of integers.
};

/// A model, with the meaning of its nodes in the IR as far as the IR can express it.
struct Import {
  struct Constant {
    Array array;
    std::string origin;  ///< The initializer or Constant node that Identity nodes lead back to.
  };

  Model model;
  Types types;
  /// By value. It also has the weights that lowering derives, such as batch norm's reciprocal root.
  std::unordered_map<std::string, Constant> constants;
  /// For each node, its one output as a program over variables named after its inputs. Null unless
  /// the node is one of the known operators, on float32 tensors of known extents.
  std::vector<Tensor> lowerings;
  /// The float32 values that a Cast makes of a constant of 16 bits, each with that constant's
  /// origin. As a leaf such a value is that weight.
  std::unordered_map<std::string, std::string> widened;
  /// See `SensitivityAnalysis`. It is that of the whole model, also in the import of a part.
  std::unordered_map<std::string, Exactness> exactness;
  /// `FilterStatistics::max_l1_norm` by the name of a product's output, filled on demand.
  std::shared_ptr<std::unordered_map<std::string, double>> filter_norms =
      std::make_shared<std::unordered_map<std::string, double>>();

  // A dynamic import has these too. See symbolic_import.h.
  std::shared_ptr<const Sightings> sightings;
  std::unordered_map<std::string, Extents> extents;
  /// The elements of the values that follow from shapes alone.
  std::unordered_map<std::string, Indices> sizes;
  /// For each node: what the symbols must meet for its outputs' extents to be right. None if those
  /// have only been seen.
  std::vector<std::optional<Mask>> premises;

  [[nodiscard]] bool dynamic() const { return sightings != nullptr; }
  [[nodiscard]] std::optional<Extents> extents_of(const std::string& value) const;
  /// At the typical sizes.
  [[nodiscard]] std::optional<Shape> shape_of(const std::string& value) const;
  /// The shape if the IR allows it, and else the empty one, which also stands for "unknown".
  [[nodiscard]] Shape ir_shape(const std::string& value) const;
  [[nodiscard]] Exactness get_exactness(const std::string& value) const {
    return exactness.contains(value) ? exactness.at(value) : Exactness::Tolerance;
  }
  [[nodiscard]] ElementType type_of(const std::string& value) const;
  /// A value as a leaf of a program: an input, a weight, or a literal if it is a scalar constant.
  /// Null unless it is a float32 tensor of a shape that the IR allows.
  [[nodiscard]] Tensor leaf(const std::string& value) const;
};

/// What a run has shown, and holds for all runs.
struct Observed {
  Types types;
  std::unordered_map<std::string, Array> values;  ///< Of nodes with one output.
};

/// Sets `widened`, from the nodes and the constants.
void find_widened_weights(Import& import);

/// With its constants, and nothing else yet.
Import with_constants(Model model);

Import import_model(Model model, Rules rules = Rules::All, const Observed& observed = {});

/// The tensor that a Constant node gives. Empty for other nodes, and for strings or sparse tensors.
std::optional<Array> value_of_constant(const Node& node);

/// The whole model as one program, in which the nodes without a lowering are opaque.
struct Program {
  std::vector<Tensor> outputs;
  std::vector<NamedTensor> values;
};

Program as_program(const Import& import);

/// Some nodes as a model of their own, whose output is that of the last. The constants that they
/// read come along, and other values become inputs.
Model excerpt(const Import& import, std::span<const size_t> nodes);

}  // namespace tensormend::onnx_io
