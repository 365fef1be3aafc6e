#pragma once

#include <map>
#include <optional>
#include <span>

#include "optimizer/measure/measurer.h"
#include "optimizer/search/target_traits.h"

namespace tensormend {

/// Times parts of a model, and programs that might replace them, on the target. Layers that differ
/// only in their names are measured once, and what the database has not at all.
class CostCache {
 public:
  /// A program against the nodes that it would replace, or against another program for them.
  struct Contest {
    std::span<const size_t> nodes;
    Tensor incumbent;  ///< Null for the nodes themselves.
    Tensor program;
    double hopeless_below = 0;
    double seconds = 0;
    std::string label;
  };
  /// A node of the model that has a lowering, or a program.
  using Operation = std::variant<size_t, Tensor>;

  CostCache(const onnx_io::Import& import, const TargetTraits& traits, Measurer& measurer)
      : import(import), traits(traits), measurer_(measurer) {}

  /// Empty for one that cannot be run, or whose turn has not come by the deadline.
  std::vector<std::optional<Race>> race(std::span<const Contest> contests,
                                        const Deadline& deadline);
  /// The milliseconds of each alone. Infinite in those cases.
  std::vector<double> time(std::span<const Operation> operations, const Deadline& deadline);

  const onnx_io::Import& import;
  const TargetTraits& traits;

 private:
  [[nodiscard]] Probe probe_of(std::span<const size_t> nodes) const;
  [[nodiscard]] Probe probe_of(const Tensor& program, std::span<const size_t> nodes) const;

  Measurer& measurer_;
  std::map<Digest, double> raced_;  // The time of nodes that have been in a race.
};

/// The last operator of a program, over variables of its operands' shapes.
Tensor operator_alone(const Node& node);

}  // namespace tensormend
