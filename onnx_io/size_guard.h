#pragma once

#include <functional>

#include "onnx_io/finite_regions.h"
#include "onnx_io/size_builder.h"

namespace tensormend::onnx_io {

/// The sizes at which some mutants of an import's values are to run.
using WantedSizes = std::function<Mask(const Import&, std::span<const NamedTensor>)>;

/// Returns the indices of the nodes between the input of `mutant` and the value that it replaces.
std::vector<size_t> find_replaced_nodes(const Import& import, const NamedTensor& mutant);

/// The mutants of a region of a dynamic model, in terms of the extents of the values that enter it.
struct SizedRegion {
  /// Throws IrError if an extent within the region does not follow from those.
  static SizedRegion of(const Import& import, const FiniteRegion& region,
                        const WantedSizes& wanted);

  /// Its rank and extents get tested, and tell the symbols that no earlier one has.
  void add_input(const std::string& name, const Extents& extents);
  /// Each symbol in these, free or defined.
  void require_positive(const Indices& sizes);

  /// A truth: whether the mutants are proved and wanted for the present sizes, and no value is
  /// empty.
  [[nodiscard]] Value admitted(Builder& builder) const;

  std::vector<NamedTensor> replacements;
  SymbolSources symbols;
  std::map<std::string, Extents> inputs;
  std::set<Index> conditions;  ///< None may be negative.
};

}  // namespace tensormend::onnx_io
