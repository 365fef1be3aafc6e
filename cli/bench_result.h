#pragma once

#include <array>
#include <string>
#include <vector>

#include "optimizer/equivalence/compare.h"
#include "optimizer/report/report.h"

namespace tensormend::cli {

/// What `bench` found out about two files.
struct BenchResult {
  std::array<std::string, 2> files;
  Race race;
  Distance error;
  Comparison outputs;  ///< Never `Equal`.
  int threads = 0;
  std::string runtime_version;
  std::string hardware;
  std::array<std::vector<Layer>, 2> layers;  ///< Only for a page.

  [[nodiscard]] bool agree() const { return outputs.kind == Comparison::Kind::Close; }
  [[nodiscard]] std::string outputs_in_a_word() const {
    if (outputs.kind == Comparison::Kind::Undecided) return "undecided";
    return agree() ? "agree" : "DIFFER";
  }
};

}  // namespace tensormend::cli
