#pragma once

#include <span>
#include <string>

#include "optimizer/report/report.h"
#include "optimizer/search/mutant_search.h"

namespace tensormend::cli {

/// What `optimize` prints.
std::string summarize(const Report& report);

/// What `mutants` prints.
std::string summarize(const onnx_io::Import& import, std::span<const PieceMutants> found);

}  // namespace tensormend::cli
