#include "compiler/tuner/cost_model.h"

#include <xgboost/c_api.h>

#include <array>
#include <cmath>
#include <ranges>

namespace tensormend::native::tuner {
namespace {

constexpr int kTrees = 60;
constexpr auto kParameters = std::to_array<std::pair<const char*, const char*>>({
    {"nthread", "1"},
    {"verbosity", "0"},
    {"max_depth", "5"},
    {"eta", "0.15"},
    {"min_child_weight", "1"},
    {"colsample_bynode", "0.5"},
    {"max_bin", "32"},
});

void check(int status) {
  if (status != 0) throw InternalError("XGBoost failed: {}", XGBGetLastError());
}

std::shared_ptr<void> matrix_of(auto&& rows) {
  const Features all(std::from_range, std::views::join(rows));
  const size_t count = std::ranges::size(rows);
  DMatrixHandle matrix = nullptr;
  check(XGDMatrixCreateFromMat_omp(all.data(), count, all.size() / count, NAN, &matrix, 1));
  return {matrix, XGDMatrixFree};
}

}  // namespace

CostModel::CostModel(std::span<const Example> examples) {
  if (examples.empty()) return;
  const std::shared_ptr<void> matrix =
      matrix_of(std::views::transform(examples, &Example::features));
  const std::vector labels(std::from_range, std::views::transform(examples, &Example::score));
  // Telling the good from the best matters more than telling the bad from the worst.
  std::vector<float> weights;
  for (const float label : labels) weights.push_back(0.2F + label);
  check(XGDMatrixSetFloatInfo(matrix.get(), "label", labels.data(), labels.size()));
  check(XGDMatrixSetFloatInfo(matrix.get(), "weight", weights.data(), weights.size()));
  BoosterHandle booster = nullptr;
  const std::array training{matrix.get()};
  check(XGBoosterCreate(training.data(), training.size(), &booster));
  booster_ = {booster, XGBoosterFree};
  for (const auto& [name, value] : kParameters) check(XGBoosterSetParam(booster, name, value));
  for (int tree = 0; tree < kTrees; ++tree)
    check(XGBoosterUpdateOneIter(booster, tree, matrix.get()));
}

std::vector<float> CostModel::scores(std::span<const Features> candidates) const {
  if (!trained() || candidates.empty()) return std::vector<float>(candidates.size());
  const std::shared_ptr<void> matrix = matrix_of(candidates);
  const bst_ulong* shape = nullptr;
  bst_ulong axes = 0;
  const float* guesses = nullptr;
  check(XGBoosterPredictFromDMatrix(
      booster_.get(), matrix.get(),
      R"({"type": 0, "training": false, "iteration_begin": 0, "iteration_end": 0, "strict_shape": false})",
      &shape, &axes, &guesses));
  return {guesses, guesses + candidates.size()};
}

}  // namespace tensormend::native::tuner
