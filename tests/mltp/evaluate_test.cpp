#include "mltp/evaluate.h"

#include <gmock/gmock.h>

#include "mltp/build.h"
#include "mltp/parse.h"
#include "mltp/print.h"
#include "mltp/restrict.h"
#include "tests/support/generators.h"
#include "tests/support/oracle.h"

namespace tensormend::test {
namespace {

using testing::ElementsAre;

/// Each variable holds 1, 2, 3 and so on.
std::vector<double> on_counting_numbers(std::string_view text) {
  return evaluate(parse(text), [](const Input&) {
    return [](int64_t i) { return static_cast<double>(i + 1); };
  });
}

TEST(Evaluate, GivesTheValuesWorkedOutByHand) {
  EXPECT_THAT(on_counting_numbers("x = input[1,1,4] w = weight[1,1,2] b = weight[1]"
                                  "y = conv(x, w, b, before=[1], strides=[2])"),
              ElementsAre(3, 9));
  EXPECT_THAT(on_counting_numbers(
                  "x = input[1,1,2] w = weight[1,1,3] y = conv_transpose(x, w, strides=[2])"),
              ElementsAre(1, 2, 5, 4, 6));
  EXPECT_THAT(
      on_counting_numbers("x = input[3] v = view[4](x, at=[2 - i0]) h = literal[](values=[-1/2])"
                          "m = mul(v, h) y = pointwise(m, function=Abs)"),
      ElementsAre(1.5, 1, 0.5, 0));
}

TEST(Field, FractionsAreExactAndLongSumsDoNotOverflow) {
  EXPECT_EQ(Residue::of({1, 6}) * Residue(6), Residue(1));
  EXPECT_EQ(Residue::of(-1) + Residue(1), Residue(0));
  ResidueSum sum;
  for (int i = 0; i < 100'000; ++i) sum.add_product(Residue::of(-1), Residue::of(-1));
  EXPECT_EQ(sum.total(), Residue(100'000));
}

RC_GTEST_PROP(Evaluate, AnyPartAgreesWithPlainLoops, ()) {
  const Tensor program = logged(random_program());
  const Box box = random_box(program->shape);
  RC_ASSERT(evaluate_in_field(demand_for(program, box), 5) == exhaustively(slice(program, box), 5));
}

TEST(Demand, StopsAtItsBudget) {
  const Tensor program = parse("a = input[100, 100] y = matmul(a, a)");
  EXPECT_FALSE(trace_demand(program, grid_of(whole(program->shape)), {.operations = 999'999}));
  EXPECT_TRUE(trace_demand(program, {{0}, {0}}, {.operations = 100}));
}

RC_GTEST_PROP(Restrict, EqualsASliceOfTheResult, ()) {
  const Tensor program = logged(random_program());
  const Box box = random_box(program->shape);
  const Tensor restricted = logged(restrict_to(program, box));
  RC_ASSERT(restricted->shape == shape_of(box));
  RC_ASSERT(wrong_positions(slice(program, box), restricted).empty());
}

TEST(Restrict, PadsOnlyAtTheRealBorder) {
  const Tensor program = parse(
      "x = input[1,1,50] w = weight[1,1,3] a = conv(x, w, before=[1], after=[1])"
      "y = conv(a, w, before=[1], after=[1])");
  EXPECT_EQ(to_text(restrict_to(program, {{}, {}, {.count = 2}})), R"(mltp 1
x = input[1, 1, 50]
t0 = view[1, 1, 4](x, at=[0, 0, i2])
w = weight[1, 1, 3]
t1 = conv[1, 1, 3](t0, w, before=[1])
t2 = conv[1, 1, 2](t1, w, before=[1])
return t2
)");
}

RC_GTEST_PROP(View, TwoComposeIntoOne, ()) {
  const Tensor inner = logged(random_view(random_images()));
  const Tensor outer = logged(random_view(input("middle", inner->shape)));
  RC_PRE(!outer->operands.empty());
  const Tensor composed = make_composed(outer->op, {inner});
  RC_ASSERT(post_order(composed).size() <= size_t{2});
  RC_ASSERT(wrong_positions(make(outer->op, {inner}), composed).empty());
}

TEST(View, InversesCancel) {
  const Tensor x = input("x", {2, 12, 5});
  EXPECT_EQ(reshape(transpose(transpose(reshape(x, {6, 4, 5}), {2, 0, 1}), {1, 2, 0}), x->shape),
            x);
}

}  // namespace
}  // namespace tensormend::test
