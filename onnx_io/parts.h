#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_io/import.h"

// Parts of a model as nodes in a domain of Tensormend's. The model also defines each as a function,
// whose body is the part, so a runtime that has no kernel for the node runs the part as it was.

namespace tensormend::onnx_io {

/// Nodes that no path leaves and comes back to.
struct Part {
  std::vector<size_t> nodes;         ///< In rising order.
  std::vector<std::string> inputs;   ///< All that they read from outside, constants too.
  std::vector<std::string> outputs;  ///< Those of their values that something else reads.
};

/// As few parts as hold the `chosen` nodes, in an order in which they can run. A part of which
/// nothing is read is left out.
std::vector<Part> parts_of(const Graph& graph, const std::vector<bool>& chosen);

/// The part as a model of its own. Its constants are the whole model's. In a dynamic one, its
/// extents follow from those of its own inputs.
Import import_of(const Import& whole, const Part& part);

/// The name of the i-th part's operator, and a domain for the parts whose code has this digest.
std::string part_name(size_t i);
/// That of the operator which says whether a dynamic part's kernels take its inputs.
std::string question_name(size_t i);
/// Returns the name of the operator before which a run that is terminated during part `i` fails.
std::string get_checkpoint_name(size_t i);
std::string part_domain(const Digest& digest);

bool is_part(const Node& node);
/// Whether it is the If before a dynamic part.
bool is_choice_of_a_part(const Node& node);

/// The model with a node and a function for each part. It has at least IR version 8.
///
/// The kernels of a dynamic part may decline a shape. So a further node asks them first, and if
/// they do, an If calls the part's own nodes. The part's node then only passes those results on.
Model with_parts_outlined(const Import& import, std::span<const Part> parts,
                          const std::string& domain);

/// The model with its own nodes again, in the place of such parts.
Model with_parts_inlined(Model model);

}  // namespace tensormend::onnx_io
