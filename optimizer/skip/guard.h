#pragma once

#include "onnx_io/size_guard.h"
#include "optimizer/skip/demand.h"

namespace tensormend {

/// All that a model's demand rests on, as a test before its nodes.
class DemandGuard {
 public:
  /// It refers to the import. With `bounds_inputs` the float inputs must be within `kLargestInput`.
  /// Throws IrError if an extent that matters is known only after a node that is to change.
  DemandGuard(const onnx_io::Import& import, const ModelDemand& demand, bool bounds_inputs);

  [[nodiscard]] const onnx_io::SymbolSources& symbols() const { return sizes_.symbols; }

  /// A model with an If, which has `sparing` where the test holds and else the import's own nodes.
  /// Both branches read the one copy of each weight.
  [[nodiscard]] onnx_io::Model around(const onnx_io::Model& sparing) const;

 private:
  [[nodiscard]] onnx_io::Graph branch(const onnx_io::Model& model, const std::string& name,
                                      onnx_io::NameSet& taken) const;

  const onnx_io::Import& import_;
  std::vector<bool> before_;  // for each node, whether it runs before the test
  onnx_io::NameSet known_;    // the values of those
  onnx_io::SizedRegion sizes_;
  std::vector<std::string> bounded_;
};

}  // namespace tensormend
