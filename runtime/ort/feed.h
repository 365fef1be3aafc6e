#pragma once

#include <cstdint>

#include "mltp/index.h"
#include "onnx_io/model.h"
#include "runtime/ort/session.h"

namespace tensormend {

/// Kinds of test data. Normal numbers show most errors best, and rounding grows on the others.
enum class Floats : uint8_t {
  Normal,
  Positive,  ///< As scales and divisors must be.
  Pixels,    ///< Whole numbers from 0 to 255, in smooth images between bars of zeros.
  Offset,    ///< Small differences on a large common part, as temperatures have.
  Smooth,    ///< Waves, with little noise.
  Silence,   ///< The second half of each row is zero.
  Large,     ///< Normal numbers times 1000, which reach the limits of a Clip.
};

/// `given`, and seeded random data for the other inputs of a model. Throws InputError for an input
/// that has no static shape or holds no numbers.
///
/// Integers suit their use: indices stay within the table that they select from, and anything else
/// is 0 or 1. Masks are all ones and lengths are full for the first two kinds, and ragged for the
/// rest.
Feed random_feed(const onnx_io::Model& model, uint64_t seed, Floats floats = Floats::Normal,
                 Feed given = {});

/// Returns `feed` with random values from `range` in those integer inputs of `model` that are no
/// mask, length or table index. An input that may decide a size or a trip count gets 2 to 5.
Feed widen_integers(const onnx_io::Model& model, Feed feed, uint64_t seed, Range range);

/// For timing float inputs alone, where values do not matter: far cheaper to make.
Feed filler_feed(const onnx_io::Model& model);

}  // namespace tensormend
