#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/backend.h"
#include "optimizer/search/cost_cache.h"
#include "optimizer/search/prover.h"
#include "optimizer/validate/validator.h"

// Which nodes of a plan ONNX Runtime runs, although they could have a kernel.

namespace tensormend::native {

void leave_to_ort(onnx_io::Import& import, std::span<const size_t> nodes);

/// Those that read or give bytes. Only a CPU has kernels for them.
std::vector<size_t> nodes_on_bytes(const onnx_io::Import& import);

/// A transposed convolution's own loops visit each zero between its strides, so one of stride 512
/// would take minutes. This lowers those with large strides to their phases instead, and returns
/// the ones that cannot be and are too slow to try.
std::vector<size_t> lower_to_phases(onnx_io::Import& import, const Prover& prove);

/// Throws InputError if some node has no kernel, and the back end cannot fall back.
void require_kernels(const onnx_io::Import& import, const Backend& backend);

struct Disagreements {
  std::vector<std::string> notes;  ///< One for each node.
  bool settled = true;             ///< The plan without rewrites now passes its check.
};

/// Finds, by bisection, the nodes whose kernels make the plan without rewrites fail its check, and
/// leaves them to ONNX Runtime. What `draft` builds must run on this machine.
Disagreements settle_disagreements(onnx_io::Import& import,
                                   const std::function<Candidate(const onnx_io::Import&)>& draft,
                                   Validator& validator, const Deadline& deadline);

/// The convolutions and matmuls that run faster alone on ONNX Runtime, whose costs are `theirs`,
/// than as their default kernels.
std::vector<size_t> losing_products(CostCache& own, CostCache& theirs, const Deadline& deadline);

}  // namespace tensormend::native
