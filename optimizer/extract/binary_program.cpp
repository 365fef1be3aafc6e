#include "optimizer/extract/binary_program.h"

#include <Highs.h>

#include <algorithm>
#include <cmath>

namespace tensormend {

BinarySolution solve(const BinaryProgram& program, double seconds) {
  if (seconds <= 0) return {};
  HighsLp lp;
  lp.num_col_ = static_cast<HighsInt>(program.costs.size());
  lp.num_row_ = static_cast<HighsInt>(program.constraints.size());
  lp.col_cost_ = program.costs;
  lp.col_lower_.assign(program.costs.size(), 0);
  lp.col_upper_.assign(program.costs.size(), 1);
  lp.integrality_.assign(program.costs.size(), HighsVarType::kInteger);
  lp.a_matrix_.format_ = MatrixFormat::kRowwise;
  for (const auto& [row, bound] : program.constraints) {
    for (const auto& [variable, coefficient] : row) {
      lp.a_matrix_.index_.push_back(static_cast<HighsInt>(variable));
      lp.a_matrix_.value_.push_back(coefficient);
    }
    lp.a_matrix_.start_.push_back(static_cast<HighsInt>(lp.a_matrix_.index_.size()));
    lp.row_lower_.push_back(-kHighsInf);
    lp.row_upper_.push_back(bound);
  }

  Highs highs;
  highs.setOptionValue("output_flag", false);
  highs.setOptionValue("threads", 1);
  highs.setOptionValue("mip_rel_gap", 0.0);
  highs.setOptionValue("mip_heuristic_run_feasibility_jump", false);  // there is a start already
  highs.setOptionValue("time_limit", seconds);
  highs.passModel(std::move(lp));
  HighsSolution start;
  start.col_value.assign(program.start.begin(), program.start.end());
  highs.setSolution(start);
  highs.run();
  const HighsInfo& info = highs.getInfo();
  BinarySolution solution{
      .bound = std::isfinite(info.mip_dual_bound) ? std::max(info.mip_dual_bound, 0.0) : 0};
  if (info.primal_solution_status != kSolutionStatusFeasible) return solution;
  for (const double value : highs.getSolution().col_value) solution.ones.push_back(value > 0.5);
  return solution;
}

}  // namespace tensormend
