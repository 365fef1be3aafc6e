#include "mltp/verify/verify.h"

#include <algorithm>

#include "mltp/build.h"
#include "mltp/parse.h"
#include "tests/support/generators.h"
#include "tests/support/oracle.h"

namespace tensormend::test {
namespace {

using Kind = Verdict::Kind;

/// Compares the statements `a` and `b` of one text.
Verdict verify_text(const std::string& text, const VerifyOptions& options = {}) {
  const std::vector<Tensor> pair = parse_program(text + " return a, b");
  return verify(pair[0], pair[1], options);
}

std::string wrong_boxes(const std::string& text) {
  return fmt::format("{}", verify_text(text).wrong);
}

// The next three agree at a first position and its neighbours, so plain sampling calls them equal.

TEST(Verify, CatchesAConvolutionThatAlwaysReadsGroupZero) {
  EXPECT_EQ(wrong_boxes("x = input[1,4,5,5] w = weight[4,2,1,1] a = conv(x, w, groups=2)"
                        "first = view[1,2,5,5](x, at=[0, i1, i2, i3]) b = conv(first, w)"),
            "[[0, 2:4, 0:5, 0:5]]");
}

TEST(Verify, CatchesSwappedMiddleBlocks) {
  EXPECT_EQ(wrong_boxes("a = input[8] b = view[8](a, at=[i0 / 2 % 2 * 4 + i0 / 4 * 2 + i0 % 2])"),
            "[[2:6]]");
}

TEST(Verify, CatchesReadsThatMoveApart) {
  EXPECT_EQ(
      wrong_boxes("x = input[6] p = view[4](x, at=[i0 + 2]) q = view[4](x, at=[3 - i0])"
                  "r = view[4](x, at=[2]) s = view[4](x, at=[3]) a = add(p, q) b = add(r, s)"),
      "[[2:4]]");
}

TEST(Verify, CatchesOneEntryOfALiteral) {
  EXPECT_EQ(wrong_boxes("a = input[6] k = literal[6](values=[1, 1, 1, 1, 2, 1]) b = mul(a, k)"),
            "[[4]]");
}

TEST(Verify, CatchesOnePositionInAMillion) {
  const Verdict verdict = verify_text(
      "x = input[1,8,1000,1000] w = weight[8,8,3,3] a = conv(x, w, before=[1,1], after=[1,1])"
      "z = literal[1,1,1,1](values=[0]) b = patch(a, z, boxes=[[0, 5, 999, 617]])");
  EXPECT_EQ(fmt::format("{}", verdict.wrong), "[[0, 5, 999, 617]]");
  EXPECT_EQ(verdict.witness, (Position{0, 5, 999, 617}));
  EXPECT_LT(verdict.samples, 1000);
}

TEST(Verify, CatchesOneChangedWeight) {
  EXPECT_EQ(
      wrong_boxes("x = input[1,8,20,20] w = weight[8,8,3,3] a = conv(x, w) z = weight[1,1,1,1]"
                  "v = patch(w, z, boxes=[[6, 3, 2, 1]]) b = conv(x, v)"),
      "[[0, 6, 0:18, 0:18]]");
}

TEST(Verify, APaddedConvolutionHasNineBoxes) {
  const Verdict verdict = verify_text(
      "x = input[2,16,64,64] w = weight[16,16,3,3] a = conv(x, w, before=[1,1], after=[1,1])"
      "p = view[2,16,66,66](x, at=[i0, i1, i2 - 1, i3 - 1]) b = conv(p, w)");
  EXPECT_TRUE(verdict.equal());
  EXPECT_EQ(verdict.boxes, 9);
  EXPECT_GT(verdict.failure_bound, 0);
  EXPECT_LT(verdict.failure_bound, 1e-15);
}

TEST(Verify, FindsTheSeamsOfImagesLaidSideBySide) {
  EXPECT_EQ(wrong_boxes(
                "x = input[2,3,8,10] w = weight[4,3,3,3] a = conv(x, w, before=[1,1], after=[1,1])"
                "wide = view[1,3,8,20](x, at=[i3 / 10, i1, i2, i3 % 10])"
                "c = conv(wide, w, before=[1,1], after=[1,1])"
                "b = view[2,4,8,10](c, at=[0, i1, i2, i0 * 10 + i3])"),
            "[[0, 0:4, 0:8, 9], [1, 0:4, 0:8, 0]]");
}

TEST(Verify, EnumeratesOnlyTheAxisOnWhichPathsDisagree) {
  const Verdict verdict = verify_text(
      "x = input[1,12,500] w = weight[12,12,1] c = conv(x, w) a = add(x, c) b = add(c, x)");
  EXPECT_TRUE(verdict.equal());
  EXPECT_EQ(verdict.boxes, 12);
}

TEST(Verify, Z3ShowsAStepThatTheSimplifierMisses) {
  const Verdict verdict =
      verify_text("a = input[5000] b = view[5000](a, at=[i0 * 101 / 100 - i0 / 100])");
  EXPECT_TRUE(verdict.equal());
  EXPECT_EQ(verdict.boxes, 1);
}

TEST(Verify, IsUndecidedRatherThanWrong) {
  const std::string commuted =
      "x = input[300] f = view[300](x, at=[299 - i0]) a = add(x, f) b = add(f, x)";
  EXPECT_TRUE(verify_text(commuted).equal());
  EXPECT_EQ(verify_text(commuted, {.budget = {.operations = 100}}).kind, Kind::Undecided);
  EXPECT_EQ(verify_text("x = input[3] a = opaque[3](x) b = opaque[3](x)").kind, Kind::Undecided);
}

TEST(Verify, GivesUpOnAHugeIrregularAxisOrLiteral) {
  EXPECT_EQ(verify_text("x = input[2000000000] f = view[2000000000](x, at=[1999999999 - i0]) a = "
                        "add(x, f) b = add(f, x)")
                .kind,
            Kind::Undecided);
  EXPECT_EQ(
      verify_text("a = input[2] k = literal[](values=[2251055966718256968]) b = mul(a, k)").kind,
      Kind::Undecided);
}

TEST(Verify, TakesAVeryDeepProgram) {
  Tensor deep = input("x", {1});
  for (int i = 0; i < 200'000; ++i) deep = make(Sum{{0}}, {deep});
  EXPECT_TRUE(verify(deep, deep).equal());
}

TEST(Verify, OtherShapesDiffer) {
  EXPECT_EQ(verify(input("x", {2}), input("y", {3})).kind, Kind::Differs);
  EXPECT_EQ(
      verify(parse("x = input[2] y = sum(x, axes=[0])"), parse("x = input[3] y = sum(x, axes=[0])"))
          .kind,
      Kind::Differs);
}

RC_GTEST_PROP(Verify, NeverCallsAWrongPositionEqual, ()) {
  const Tensor original = logged(random_program());
  const Tensor copy = logged(damaged(original));
  const std::vector<Position> wrong = wrong_positions(original, copy);
  const Verdict verdict = verify(original, copy);
  RC_ASSERT(verdict.kind == (wrong.empty() ? Kind::Equal : Kind::Differs));
  RC_ASSERT(wrong.empty() || std::ranges::contains(wrong, verdict.witness));
  for (const Position& position : wrong) {
    RC_ASSERT(std::ranges::any_of(verdict.wrong,
                                  [&](const Box& box) { return contains(box, position); }));
  }
}

}  // namespace
}  // namespace tensormend::test
