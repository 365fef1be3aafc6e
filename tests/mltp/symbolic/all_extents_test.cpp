#include <gmock/gmock.h>

#include "corrector/borders.h"
#include "mltp/build.h"
#include "mltp/symbolic/verify_all_extents.h"
#include "mutant_generator/generator.h"

namespace tensormend::test {
namespace {

using Kind = Verdict::Kind;

Index image_count() { return Index::symbol(0, 1); }
Index image_height() { return Index::symbol(1, 20); }
Index image_width() { return Index::symbol(2, 23); }

Tensor images(int64_t channels = 2) {
  return input("x", {image_count(), channels, image_height(), image_width()});
}

Tensor conv_of(const Tensor& x, const std::string& name, int64_t filters,
               Window window = {.before = {1, 1}, .after = {1, 1}}) {
  return make(Conv{std::move(window)},
              {x, weight(name, {filters, x->extents[1], 3, 3}), weight(name + "b", {filters})});
}

Tensor mutant_with(const Tensor& piece, std::string_view parameters) {
  const std::vector<Mutant> mutants = generate_mutants(piece, {}, {0, {std::string(parameters)}});
  return mutants.at(std::ranges::find(mutants, parameters, &Mutant::parameters) - mutants.begin())
      .program;
}

/// Zero where the condition on its coordinates fails.
Tensor masked(const Tensor& y, const std::function<Index(const Indices&)>& condition) {
  const Indices at = coordinates(y->extents);
  return view(y, y->extents, at, Mask().require(condition(at)));
}

TEST(AllExtents, ProvesEachDynamicFamilyWithoutAGuard) {
  const Tensor x = images();
  const std::vector<std::pair<Tensor, std::string>> cases{
      {conv_of(x, "w", 3), "F(4,3) on axis 2, F(4,3) on axis 3, as matmul axis by axis"},
      {conv_of(x, "w", 3), "F(2,3) on axis 2, F(3,3) on axis 3, as conv"},
      {conv_of(x, "w", 3, {.dilations = {2, 2}, .before = {2, 2}, .after = {2, 2}}),
       "input phases, F(2,3) on axis 2, F(4,3) on axis 3, as matmul"},
      {make(Conv{{.dilations = {3}, .before = {9}, .after = {9}}},
            {input("x", {image_count(), 2, Index::symbol(1, 200)}), weight("w", {2, 2, 7})}),
       "input phases, F(4,4) on axis 2, as conv"},
      {conv_of(x, "w", 3, {.strides = {2, 2}, .before = {1, 1}, .after = {1, 1}}),
       "input phases, as conv"},
      {make(ConvTranspose{{.strides = {2, 2}, .before = {1, 1}, .after = {1, 1}}},
            {x, weight("w", {2, 3, 4, 4})}),
       "output phases, as conv"}};
  for (const auto& [piece, parameters] : cases) {
    const auto [verdict, least] = verify_all_extents(piece, mutant_with(piece, parameters));
    EXPECT_TRUE(verdict.equal()) << parameters << ": " << verdict.reason;
    EXPECT_THAT(least, testing::Each(testing::Pair(testing::_, Index(1)))) << parameters;
  }
}

TEST(AllExtents, AConvolutionWithoutPaddingIsProvedWhereItHasAResult) {
  const Tensor piece = conv_of(images(), "w", 3, {});
  const auto [verdict, least] = verify_all_extents(
      piece, mutant_with(piece, "F(3,3) on axis 2, F(3,3) on axis 3, as matmul"));
  EXPECT_TRUE(verdict.equal()) << verdict.reason;
  EXPECT_EQ(least.at(image_height()), 3);
}

TEST(AllExtents, ACollapseIsWrongUntilItsBordersAreCorrected) {
  const Tensor wide = conv_of(images(), "w1", 8);
  const Tensor piece = conv_of(
      depth_to_space(wide, {2, 2}, {image_height() * 2, image_width() * 2}, {0, 0}), "w2", 1);
  const Mutant collapsed = generate_mutants(piece).at(0);
  const std::vector<Mutant> children = mutate_again(
      collapsed, {}, {0, {"F(4,5) on axis 2, F(4,5) on axis 3, as matmul axis by axis"}});
  const auto child = std::ranges::find(
      children,
      std::string_view(
          "5x5 kernel, then F(4,5) on axis 2, F(4,5) on axis 3, as matmul axis by axis"),
      &Mutant::parameters);
  ASSERT_NE(child, children.end());
  for (const Tensor& mutant : {collapsed.program, child->program}) {
    EXPECT_EQ(verify_all_extents(piece, mutant).verdict.kind, Kind::Differs);
    const std::vector<Box> wrong = verify(at_typical_sizes(piece), at_typical_sizes(mutant)).wrong;
    const auto [verdict, least] = verify_all_extents(piece, correct_borders(piece, mutant, wrong));
    ASSERT_TRUE(verdict.equal()) << verdict.reason;
    EXPECT_LE(least.at(image_height()).fixed(), 4);
    // With the start of the rows alone, the frame is right nowhere else.
    const Box& top = wrong.front();
    EXPECT_EQ(verify_all_extents(piece, correct_borders(piece, mutant, {&top, 1})).verdict.kind,
              Kind::Differs);
  }
}

TEST(AllExtents, RefutesMutantsThatAreRightAtTheTypicalSizes) {
  const Tensor piece = conv_of(images(), "w", 3);
  const Tensor right = mutant_with(piece, "F(4,3) on axis 2, F(4,3) on axis 3, as matmul");
  const std::vector<std::pair<const char*, Tensor>> planted{
      {"drops ragged tiles",
       masked(right, [](const Indices& i) { return image_height() / 4 * 4 - 1 - i[2]; })},
      {"has room for 1000 columns", masked(right, [](const Indices& i) { return 999 - i[3]; })},
      {"fails on tall images", masked(right, [](const Indices&) { return 5000 - image_height(); })},
      {"fails at one height",
       masked(right,
              [](const Indices&) { return maximum(image_height() - 78, 76 - image_height()); })},
      {"fails at one residue", masked(right,
                                      [](const Indices&) {
                                        return maximum(image_width() % 7 - 6,
                                                       4 - image_width() % 7);
                                      })},
      {"fails at a long period", masked(right, [](const Indices& i) { return 59 - i[3] % 61; })},
      {"reads the first image only",
       view(right, right->extents,
            {0, Index::variable(1, 3), Index::variable(2, image_height()),
             Index::variable(3, image_width())})},
      {"counts rows from the end", narrow(right, 2, image_height() - 20, image_height())}};
  for (const auto& [what, mutant] : planted) {
    ASSERT_TRUE(verify(at_typical_sizes(piece), at_typical_sizes(mutant)).equal()) << what;
    const auto [verdict, sizes] = verify_all_extents(piece, mutant);
    ASSERT_EQ(verdict.kind, Kind::Differs) << what << ": " << verdict.reason;
    EXPECT_FALSE(verify(with_symbols(piece, sizes), with_symbols(mutant, sizes)).equal()) << what;
  }
}

TEST(AllExtents, AMutantThatIsWrongOnlyAtSmallSizesGetsAGuard) {
  const Tensor piece = conv_of(images(), "w", 3);
  const auto [verdict, least] =
      verify_all_extents(piece, masked(piece, [](const Indices&) { return image_height() - 6; }));
  ASSERT_TRUE(verdict.equal()) << verdict.reason;
  EXPECT_GE(least.at(image_height()).fixed(), 6);
  EXPECT_EQ(least.at(image_width()), 1);
}

TEST(AllExtents, ADynamicSumIsNeverCalledEqual) {
  const Tensor x = images();
  const Tensor flipped = view(
      x, x->extents,
      {Index::variable(0, image_count()), Index::variable(1, 2),
       image_height() - 1 - Index::variable(2, image_height()), Index::variable(3, image_width())});
  EXPECT_EQ(verify_all_extents(make(Sum{{2}}, {x}), make(Sum{{2}}, {flipped})).verdict.kind,
            Kind::Undecided);
  EXPECT_EQ(verify(x, flipped).kind, Kind::Undecided);
}

}  // namespace
}  // namespace tensormend::test
