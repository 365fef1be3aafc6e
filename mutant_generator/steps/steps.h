#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mutant_generator/contraction.h"

// Each step is small and general, and has no idea what it is good for. The search composes them.

namespace tensormend::steps {

/// One way to take a step. Its text has no comma before a space, and no size of the piece.
struct Move {
  std::string text;
  Contraction result;
};
using Moves = std::vector<Move>;
/// A good program for a contraction that a step has split off.
using Solve = std::function<Tensor(const Contraction&)>;

/// Weights that are a product of two constants multiply the data one after the other.
Moves factor_weights(const Contraction& product, const Solve& solve);
/// Data that meets equal weights at the two ends of a window is added first.
Moves add_mirrored(const Contraction& product, const Solve& solve);
/// The product that makes the data joins this one, and their weights multiply ahead of time. It
/// ignores the padding between the two, so it is wrong at the borders if there is some.
Moves fold_source(const Contraction& product, const Solve& solve);
/// A fast filter on one slide. If the taps do not fit, they are cut into chunks, which slide again.
Moves filter_fast(const Contraction& product, const Solve& solve);
/// Strassen's algorithm on a row, a term and a column. Items of a batch are kept apart.
Moves multiply_fast(const Contraction& product, const Solve& solve);
/// Leaves out last tiles that would give one output each, and so is wrong there.
Moves drop_ragged_tiles(const Contraction& product, const Solve& solve);
/// Splits outputs by dilations and taps by strides, so that all slides have steps of 1.
Moves split_by_pace(const Contraction& product, const Solve& solve);
/// Splits the outputs by the period of the view that makes the data, which moves the sum past it.
/// Zeros that it puts between are then skipped, and repeats are multiplied once.
Moves split_by_period(const Contraction& product, const Solve& solve);
/// Multiplies each position by all taps, and sums the products that meet in an output afterwards.
Moves shift_sums(const Contraction& product, const Solve& solve);
/// Lays rows end to end along a slide, or cuts a slide in two. Both ignore the padding at the
/// seams.
Moves move_seams(const Contraction& product, const Solve& solve);

struct Step {
  /// Why a search would take it.
  enum class Role : uint8_t {
    Saves,      ///< Only where it saves multiplications.
    Opens,      ///< For the steps that it makes possible.
    Rearranges  ///< For a better kernel. Only a deep search goes on from it.
  };

  std::string_view name;
  Moves (*moves)(const Contraction&, const Solve&);
  Role role = Role::Saves;
  bool dynamic = false;  ///< Its programs can be proved for all extents.
  bool reaches =
      false;  ///< It looks into an operand's source, so it suits pieces of several nodes.
};

/// A mutant goes by the name of the first of these that it has.
std::span<const Step> all_steps();

}  // namespace tensormend::steps
