#include "corrector/correct.h"

#include "mltp/build.h"
#include "mltp/parse.h"
#include "mltp/verify/verify.h"
#include "tests/support/generators.h"
#include "tests/support/oracle.h"

namespace tensormend::test {
namespace {

RC_GTEST_PROP(Correct, AnyDamagedProgramComesOutEqualEverywhere, ()) {
  const Tensor original = logged(random_program());
  const Tensor mutant = logged(damaged(original));
  const Tensor corrected =
      logged(correct(original, mutant, verify(original, mutant).wrong).program);
  RC_ASSERT(wrong_positions(original, corrected).empty());
  RC_ASSERT(verify(original, corrected).equal());
}

TEST(Correct, MendsPeriodicSeamsWithLittleWork) {
  const std::vector<Tensor> pair = parse_program(R"(
      x = input[1, 4, 256]
      w = weight[4, 4, 3]
      original = conv(x, w, before=[1], after=[1])
      rows = view[16, 4, 16](x, at=[0, i1, i0 * 16 + i2])
      each = conv(rows, w, before=[1], after=[1])
      mutant = view[1, 4, 256](each, at=[i2 / 16, i1, i2 % 16])
      return original, mutant)");
  const Correction correction = correct(pair[0], pair[1], verify(pair[0], pair[1]).wrong);
  EXPECT_EQ(fmt::format("{}", correction.regions), "[[0, 0:4, 15:240:16], [0, 0:4, 16:241:16]]");
  EXPECT_DOUBLE_EQ(correction.fraction(), 30.0 / 256);
  EXPECT_TRUE(wrong_positions(pair[0], correction.program).empty());
  EXPECT_EQ(correction.program->operands[1]->as<Conv>()->strides, Shape{16});
}

TEST(Correct, JoinsManyRegionsIntoFew) {
  const Tensor x = input("x", {40, 40});
  const Indices i = coordinates(x->shape);
  const Tensor off_diagonal =
      view(x, x->shape, i, Mask().require(maximum(i[0] - i[1], i[1] - i[0]) - 1));
  const Correction correction = correct(x, off_diagonal, verify(x, off_diagonal).wrong);
  EXPECT_LE(correction.regions.size(), 16);
  EXPECT_LT(correction.fraction(), 0.1);
  EXPECT_TRUE(wrong_positions(x, correction.program).empty());
}

}  // namespace
}  // namespace tensormend::test
