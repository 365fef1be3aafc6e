#pragma once

#include "onnx_io/dataflow.h"
#include "onnx_io/import.h"

// Dynamic models, with symbols for their extents. A node's extents follow from its inputs' by a
// rule, under a premise. Where there is no rule, as for an extent that depends on data, they are
// the symbols that have been seen.

namespace tensormend::onnx_io {

/// What one run has shown.
struct Sighting {
  Types types;
  std::unordered_map<std::string, Shape> elements;
};

/// The first run has the typical sizes. A value that is empty in it, or whose rank varies, is left
/// out.
Sightings compare_runs(std::span<const Sighting> runs);

Import import_with_symbols(Model model, std::shared_ptr<const Sightings> sightings);

/// Gives the nodes of an import that has only its model, types, constants and sightings their
/// extents and lowerings. The inputs have the symbols that were seen, and so have the elements of
/// those in `given_sizes`.
void lower_with_symbols(Import& import, const NameSet& given_sizes = {});

/// The same import, with other typical sizes.
Import with_sightings(const Import& import, std::shared_ptr<const Sightings> sightings);

/// A mutant for the value `name`, with the import's extents. Its own symbols are those of its one
/// input, and `guard` gets their ranges, for which it is proved.
Tensor in_place_of(const Import& import, const std::string& name, const Tensor& mutant,
                   Mask& guard);

/// The static import for the typical sizes. Its model is the same.
Import at_typical_sizes(Import import);

/// One of the import's models, or a result for it, that takes only the typical sizes. Inputs that
/// are sizes become constants.
Model with_typical_inputs(Model model, const Import& import);

}  // namespace tensormend::onnx_io
