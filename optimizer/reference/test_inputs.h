#pragma once

#include <string>

#include "onnx_io/specialize.h"
#include "optimizer/options.h"
#include "runtime/ort/feed.h"

namespace tensormend {

/// The shapes and data that a model is run on.
struct TestInputs {
  /// For the dynamic inputs whose shape the user gave, directly or through a shared symbol.
  onnx_io::InputShapes chosen;
  onnx_io::InputShapes guessed;  ///< For the other dynamic inputs. Good for checks, not for tuning.
  Feed data;                     ///< The user's, in the model's element types.
  uint64_t seed = 0;

  /// Throws InputError if the options' shapes or data do not fit the model.
  static TestInputs of(const onnx_io::Model& model, const Options& options);

  /// Those of all dynamic inputs, chosen or guessed.
  [[nodiscard]] onnx_io::InputShapes shapes() const;

  /// Random data at other sizes of each dynamic axis. A batch of one hides mistakes.
  [[nodiscard]] TestInputs at_other_shapes(const onnx_io::Model& model) const;

  /// Returns random data at the next smaller odd size of each dynamic axis, which no stride
  /// divides.
  [[nodiscard]] TestInputs at_odd_shapes(const onnx_io::Model& model) const;

  /// The user's data, and random data for the other inputs.
  [[nodiscard]] Feed feed(const onnx_io::Model& model, Floats floats = Floats::Normal) const;
};

/// Whether an input's shape is open.
bool is_dynamic(const onnx_io::Model& model);

/// The model with the shapes that `options` choose for its dynamic inputs.
onnx_io::Model at_chosen_shapes(const onnx_io::Model& model, const Options& options);

/// The options that give these shapes, as in `--input-shape x:1,3,224,224`.
std::string as_options(const onnx_io::InputShapes& shapes);

}  // namespace tensormend
