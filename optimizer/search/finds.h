#pragma once

#include "cache/table.h"
#include "mutant_generator/generator.h"

namespace tensormend {

/// The steps that have won in deep searches on one target. They are kept by the *form* of their
/// piece, which is its operators and windows without any size, so other models replay them.
class Finds {
 public:
  Finds(Database& database, std::string target) : table_{database, "finds", std::move(target)} {}

  [[nodiscard]] std::vector<std::string> recall(const Tensor& piece) const;
  void remember(const Tensor& piece, const Mutant& winner) const;

 private:
  Table<std::vector<std::string>> table_;
};

}  // namespace tensormend
