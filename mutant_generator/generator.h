#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mltp/tensor.h"

namespace tensormend {

/// A program with a piece's variables and shape. It may be wrong anywhere: nothing here is trusted.
struct Mutant {
  std::string_view family;
  std::string parameters;  ///< Tells it from its siblings, for people.
  Tensor program;

  /// The last step of a further round: an operator on plain variables, and what has replaced it.
  struct Step {
    Tensor before;
    Tensor after;
    Binding symbols;  ///< What its own stand for in the program.
  };
  std::optional<Step> step;
};

/// A family is *guided*: it is written for one rewrite, which the steps do not reach as quickly.
struct Family {
  std::string_view name;
  /// The family's mutants of a piece, over a range of parameters. None if it does not apply.
  std::vector<Mutant> (*propose)(const Tensor& piece);
  bool dynamic = false;  ///< It takes a piece with dynamic extents too.
};

std::span<const Family> families();

/// All that a mutant can be called: the families, and the steps. Each says whether it is dynamic.
std::map<std::string_view, bool> mutant_names();

inline constexpr int kDefaultDepth = 4;
/// What joins the rounds in a mutant's parameters.
inline constexpr std::string_view kThen = ", then ";
/// What comes before the slabs, which are last.
inline constexpr std::string_view kCutInto = ", in ";

struct Effort {
  int depth = kDefaultDepth;       ///< The most steps in a row.
  std::vector<std::string> finds;  ///< Steps to replay, however many they are.
};

/// Whether a piece is one operator of type T, on its input and on weights.
template <class T>
bool is_lone(const Tensor& piece) {
  return piece->as<T>() != nullptr && piece->operands[0]->as<Input>() != nullptr &&
         piece->operands[1]->constant;
}

/// The mutants of all families and steps but those named in `skipped`.
std::vector<Mutant> generate_mutants(const Tensor& piece, std::span<const std::string> skipped = {},
                                     const Effort& effort = {});

/// A further round: `parent` with its largest convolution or matmul mutated in turn, or cut into
/// slabs. These keep the parent's family.
std::vector<Mutant> mutate_again(const Mutant& parent, std::span<const std::string> skipped = {},
                                 const Effort& effort = {});

}  // namespace tensormend
