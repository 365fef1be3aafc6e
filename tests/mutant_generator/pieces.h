#pragma once

#include <algorithm>
#include <string_view>

#include "corrector/correct.h"
#include "mltp/verify/verify.h"
#include "mutant_generator/generator.h"
#include "tests/support/generators.h"
#include "tests/support/models.h"
#include "tests/support/oracle.h"

namespace tensormend::test {

inline constexpr std::string_view kUpsampler = R"(
    x = input[1, 4, 24, 24]
    w1 = weight[16, 4, 3, 3]  b1 = weight[16]
    w2 = weight[16, 4, 3, 3]  b2 = weight[16]
    w3 = weight[3, 4, 3, 3]  b3 = weight[3]
    c1 = conv(x, w1, b1, before=[1, 1], after=[1, 1])
    s1 = view[1, 4, 48, 48](c1, at=[0, i1 * 4 + i2 % 2 * 2 + i3 % 2, i2 / 2, i3 / 2])
    c2 = conv(s1, w2, b2, before=[1, 1], after=[1, 1])
    s2 = view[1, 4, 96, 96](c2, at=[0, i1 * 4 + i2 % 2 * 2 + i3 % 2, i2 / 2, i3 / 2])
    y = conv(s2, w3, b3, before=[1, 1], after=[1, 1]))";

inline constexpr std::string_view kLargeProduct =
    "x = input[1, 1025, 1024] w = weight[1024, 1026] y = matmul(x, w)";

inline constexpr std::string_view kSeparable = R"(
    x = input[2, 3, 12, 13]  u = weight[3, 1, 5, 1]  v = weight[3, 1, 1, 7]  b = weight[3]
    w = matmul(u, v)
    y = conv(x, w, b, groups=3, strides=[2, 1], before=[2, 3], after=[2, 3]))";

inline constexpr std::string_view kSymmetric = R"(
    x = input[1, 2, 40]  h = weight[4, 2, 5]
    w = view[4, 2, 9](h, at=[i0, i1, min(i2, 8 - i2)])
    y = conv(x, w, before=[4], after=[4]))";

inline Tensor named(const std::vector<Mutant>& mutants, std::string_view parameters) {
  const auto found = std::ranges::find(mutants, parameters, &Mutant::parameters);
  if (found == mutants.end()) throw InternalError("no mutant is called {}", parameters);
  return found->program;
}

/// Checks one of the mutants through all stages, and returns whether it needed no correction.
inline bool check_one(const Tensor& piece, const Mutant& mutant) {
  RC_LOG() << mutant.parameters << "\n";
  const Verdict verdict = verify(piece, logged(mutant.program));
  const Tensor corrected = correct(piece, mutant.program, verdict.wrong).program;
  RC_ASSERT(wrong_positions(piece, corrected).empty());
  RC_ASSERT(verify(piece, corrected).equal());
  RC_ASSERT(error_against(model_of(corrected), piece) < 1e-3);
  return verdict.equal();
}

}  // namespace tensormend::test
