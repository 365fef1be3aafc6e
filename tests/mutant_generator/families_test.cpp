#include <algorithm>
#include <set>

#include "corrector/cheaper.h"
#include "mltp/build.h"
#include "mltp/parse.h"
#include "mltp/verify/verify.h"
#include "mutant_generator/collapse.h"
#include "mutant_generator/regroup.h"
#include "mutant_generator/step_search.h"
#include "tests/mutant_generator/pieces.h"
#include "tests/support/generators.h"
#include "tests/support/models.h"
#include "tests/support/oracle.h"

namespace tensormend::test {
namespace {

TEST(Collapse, AnUpsamplerIsWrongOnAFrameOfThree) {
  const Tensor piece = parse(kUpsampler);
  const Tensor mutant = named(collapse(piece), "5x5 kernel");
  const Verdict verdict = verify(piece, mutant);
  EXPECT_EQ(
      fmt::format("{}", verdict.wrong),
      "[[0, 0:3, 0:3, 0:96], [0, 0:3, 3:93, 0:3], [0, 0:3, 3:93, 93:96], [0, 0:3, 93:96, 0:96]]");
  const Tensor corrected = correct(piece, mutant, verdict.wrong).program;
  EXPECT_TRUE(verify(piece, corrected).equal());
  EXPECT_LT(error_against(model_of(corrected), piece), 1e-5);
}

TEST(Collapse, CoversScalesShiftsAndOtherPadding) {
  const Tensor piece = parse(R"(
      x = input[2, 3, 30]  s = weight[3, 1]  t = weight[3, 1]  w = weight[4, 3, 3]
      scaled = mul(x, s)  shifted = add(scaled, t)
      edged = view[2, 3, 32](shifted, at=[i0, i1, min(max(i2 - 1, 0), 29)])
      y = conv(edged, w))");
  EXPECT_EQ(fmt::format("{}", verify(piece, named(collapse(piece), "3 kernel")).wrong),
            "[[0:2, 0:4, 0], [0:2, 0:4, 29]]");
}

RC_GTEST_PROP(Collapse, IsRightInTheMiddleOfAnyPairOfConvolutions, ()) {
  const Tensor x = input("x", {pick(1, 2), pick(1, 4), pick(200, 210)});
  const Tensor first = pick(0, 1) == 0 ? random_conv(x) : random_conv_transpose(x);
  const Tensor piece = logged(pick(0, 1) == 0 ? random_conv(first) : random_conv_transpose(first));
  const std::vector<Mutant> mutants = collapse(piece);
  RC_PRE(!mutants.empty());
  check_one(piece, mutants.front());
  RC_ASSERT(volume(verify(piece, mutants.front().program).wrong) * 2 < element_count(piece->shape));
}

RC_GTEST_PROP(Regroup, IsRightEverywhere, ()) {
  const Tensor piece = logged(random_conv(random_images()));
  const std::vector<Mutant> mutants = regroup(piece);
  RC_PRE(!mutants.empty());
  RC_ASSERT(check_one(piece, mutants[pick(0, std::ssize(mutants) - 1)]));
}

TEST(Generator, AMutantIsMutatedInTurnOrCutIntoSlabs) {
  const Tensor piece =
      parse("x = input[3,16,56,57] w = weight[16,16,6,6] y = conv(x, w, strides=[2,2])");
  const Mutant parent = replay_steps(piece, "input phases, as conv").value_or(Mutant());
  const std::string name =
      parent.parameters + ", then F(2,3) on axis 2, F(2,3) on axis 3, as matmul";
  const Mutant child{.parameters = "child", .program = named(mutate_again(parent), name)};
  const Tensor cut = named(mutate_again(child), "child, in 3 slabs");
  for (const Tensor& program : {child.program, cut}) {
    EXPECT_TRUE(verify(piece, program).equal());
    EXPECT_LT(error_against(model_of(program), piece), 1e-5);
  }
}

TEST(Generator, EachFamilyAndStepProposesAndCanBeSkipped) {
  static constexpr std::string_view kFlattened =
      "x = input[1,64,128,128] w = weight[64,64,1,1] c = conv(x, w) y = view[64,16384](c, "
      "at=[0, i0, i1 / 128, i1 % 128])";
  const auto proposers = [&](const std::vector<std::string>& skipped) {
    std::set<std::string_view> names;
    for (const std::string_view piece : std::vector<std::string_view>{
             "x = input[1,2,32] w = weight[2,2,7] y = conv(x, w, strides=[2])", kUpsampler,
             kLargeProduct, kSeparable, kSymmetric, kFlattened}) {
      for (const Mutant& mutant : generate_mutants(parse(piece), skipped))
        names.insert(mutant.family);
    }
    return names;
  };
  const std::set<std::string_view> all = proposers({});
  for (const auto& [name, dynamic] : mutant_names()) {
    // Tiles are dropped only from a mutant that has another name.
    EXPECT_EQ(all.contains(name), name != "ragged") << name;
    EXPECT_FALSE(proposers({std::string(name)}).contains(name));
  }
}

/// The correction of the given form, once it has been proved and run.
void expect_form(const Tensor& piece, const Tensor& mutant, std::string_view form, int64_t convs) {
  const Correction plain = correct(piece, mutant, verify(piece, mutant).wrong);
  const std::vector<Correction> cheaper = cheaper_corrections(piece, mutant, plain);
  const auto found = std::ranges::find(cheaper, form, &Correction::form);
  ASSERT_NE(found, cheaper.end()) << form;
  EXPECT_TRUE(verify(piece, found->program).equal()) << form;
  EXPECT_LT(error_against(model_of(found->program), piece), 1e-5) << form;
  const auto runs_a_conv = [](const Tensor& node) {
    return !node->constant && node->as<Conv>() != nullptr;
  };
  EXPECT_EQ(std::ranges::count_if(post_order(found->program), runs_a_conv), convs) << form;
}

TEST(CheaperCorrections, SeamsAreBatchedJoinedOrGivenAHalo) {
  const std::string head = "x = input[1,3,60] w = weight[4,3,3] ";
  const Tensor piece = parse(head + "y = conv(x, w, before=[1], after=[1])");
  const Tensor in_two =
      parse(head +
            "t = view[2,3,30](x, at=[0, i1, 30 * i0 + i2]) c = conv(t, w, before=[1], after=[1]) y "
            "= view[1,4,60](c, at=[i2 / 30, i1, i2 % 30])");
  expect_form(piece, in_two, "halo", 1);
  expect_form(piece, in_two, "joined", 1);
  const Tensor uneven = parse(
      head +
      "c = conv(x, w, before=[1], after=[1]) z = literal[1,1,1](values=[0]) a = view[1,4,2](z, "
      "at=[0,0,0]) y = patch(c, a, a, boxes=[[0, 0:4, 7:9], [0, 0:4, 44:46]])");
  expect_form(piece, uneven, "batched", 2);
}

TEST(CheaperCorrections, AShiftBeforePaddingBecomesAConstant) {
  const Tensor piece = parse(
      "x = input[1,3,9,9] t = weight[3,1,1] w = weight[4,3,3,3] s = add(x, t) y = conv(s, w, "
      "before=[1,1], after=[1,1])");
  expect_form(piece, generate_mutants(piece).at(0).program, "constant", 1);
}

}  // namespace
}  // namespace tensormend::test
