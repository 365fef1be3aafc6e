#include <gmock/gmock.h>

#include <algorithm>

#include "mltp/build.h"
#include "mltp/parse.h"
#include "mutant_generator/bilinear.h"
#include "mutant_generator/step_search.h"
#include "tests/mutant_generator/pieces.h"

namespace tensormend::test {
namespace {

Tensor by_steps(const Tensor& piece, std::string_view steps) {
  const std::optional<Mutant> mutant = replay_steps(piece, steps);
  if (!mutant) throw InternalError("the steps {} do not apply", steps);
  return mutant->program;
}

struct Discovery {
  std::string_view name;
  std::string_view piece;
  std::string_view steps;
  std::string_view wrong = "[]";
  int depth = kDefaultDepth;
};

std::ostream& operator<<(std::ostream& out, const Discovery& discovery) {
  return out << discovery.name;
}

class StepSearch : public testing::TestWithParam<Discovery> {};

TEST_P(StepSearch, FindsItUnaidedAndItIsCorrected) {
  const Tensor piece = parse(GetParam().piece);
  const std::vector<Mutant> mutants = search_steps(piece, {}, GetParam().depth);
  ASSERT_THAT(each(mutants, &Mutant::parameters), testing::Contains(GetParam().steps));
  const Tensor found = named(mutants, GetParam().steps);
  EXPECT_EQ(by_steps(piece, GetParam().steps)->digest, found->digest);

  const Verdict verdict = verify(piece, found);
  EXPECT_EQ(fmt::format("{}", verdict.wrong), GetParam().wrong);
  const Tensor corrected = correct(piece, found, verdict.wrong).program;
  EXPECT_TRUE(verify(piece, corrected).equal());
  EXPECT_LT(error_against(model_of(corrected), piece), 1e-5);
}

constexpr std::string_view kImages =
    "x = input[2,3,9,12] w = weight[4,3,3,3] y = conv(x, w, before=[1,1], after=[1,1])";
constexpr std::string_view kSignal =
    "x = input[1,3,33] w = weight[4,3,3] y = conv(x, w, before=[1], after=[1])";
constexpr std::string_view kDilated =
    "x = input[1,2,12,12] w = weight[2,2,3,3] y = conv(x, w, dilations=[2,2], before=[2,2], "
    "after=[2,2])";

INSTANTIATE_TEST_SUITE_P(
    All, StepSearch,
    testing::Values(
        Discovery{"BatchToWidth", kImages, "items end to end on axis 3, as conv",
                  "[[0, 0:4, 0:9, 11], [1, 0:4, 0:9, 0]]"},
        Discovery{
            "DilatedToDense", kDilated,
            "input phases, sequences 0 end to end on axis 2, sequences 0 end to end on axis "
            "3, as conv",
            "[[0, 0:2, 0, 1:12:2], [0, 0:2, 1, 0:12], [0, 0:2, 10, 0:12], [0, 0:2, 11, 0:11:2]]",
            kDefaultDepth + 2},
        Discovery{"SpaceToBatch", kDilated, "input phases, as conv"},
        Discovery{"Halves", kSignal, "halves of axis 2, as conv", "[[0, 0:4, 16:18]]"},
        Discovery{"ShiftedSums", kImages, "shifted sums, as matmul"},
        Discovery{"ChannelsFirst", kImages, "shifted sums, as matmul with the weights first"},
        Discovery{"Winograd", kImages, "F(4,3) on axis 3, F(3,3) on axis 2, as matmul"},
        Discovery{"RaggedEnd", kSignal, "F(4,3) on axis 2, whole tiles only, as conv",
                  "[[0, 0:4, 32]]"},
        Discovery{
            "SevenTaps",
            "x = input[1,2,3,17] w = weight[2,2,1,7] y = conv(x, w, before=[0,3], after=[0,3])",
            "F(6,7) on axis 3, as matmul"},
        Discovery{"Nested", "x = input[1,2,99] w = weight[2,2,16] y = conv(x, w)",
                  "F(2,2) on axis 2, F(4,4) on axis 2, as matmul"},
        Discovery{"StridedAndDilated",
                  "x = input[1,2,80] w = weight[2,2,6] y = conv(x, w, strides=[2], dilations=[3])",
                  "input phases, F(4,3) on axis 2, as matmul"},
        Discovery{"Volume", "x = input[1,2,5,6,7] w = weight[2,2,3,3,3] y = conv(x, w)", "as conv"},
        Discovery{"SubPixel",
                  "x = input[1,4,5,6] w = weight[4,3,4,4] b = weight[3] y = conv_transpose(x, w, "
                  "b, strides=[2,2], before=[1,1], after=[1,1])",
                  "output phases, as conv"},
        Discovery{"Collapse", kUpsampler,
                  "aligned output phases, fold, output phases, fold, as conv",
                  "[[0, 0:3, 0:3, 0:96], [0, 0:3, 3:93, 0:3], [0, 0:3, 3:93, 93:96], [0, 0:3, "
                  "93:96, 0:96]]"},
        Discovery{"Separable", kSeparable, "left factor first, as conv"},
        Discovery{"Symmetric", kSymmetric, "mirror axis 2, as matmul"}),
    [](const auto& entry) { return std::string(entry.param.name); });

Tensor perhaps_upsampled(const Tensor& x) {
  Shape shape = x->shape;
  const int64_t repeats = pick(1, 3);
  shape.back() *= repeats;
  Indices at = coordinates(shape);
  at.back() = at.back() / repeats;
  return view(x, shape, at);
}

RC_GTEST_PROP(Steps, AreRightUnlessTheyIgnoreSomething, ()) {
  const Tensor x = random_images();
  const Tensor piece =
      logged(pick(0, 2) == 0 ? random_conv_transpose(x) : random_conv(perhaps_upsampled(x)));
  const std::vector<Mutant> mutants = search_steps(piece, {}, kDefaultDepth);
  RC_PRE(!mutants.empty());
  const Mutant& mutant = mutants[pick(0, std::ssize(mutants) - 1)];
  RC_ASSERT(check_one(piece, mutant) || mutant.parameters.contains("whole tiles only") ||
            mutant.family == "enumerator");
}

RC_GTEST_PROP(Steps, FoldAnyPairOfConvolutionsRightInTheMiddle, ()) {
  const Tensor x = input("x", {pick(1, 2), pick(1, 4), pick(200, 210)});
  const Tensor first = pick(0, 1) == 0 ? random_conv(x) : random_conv_transpose(x);
  const Tensor piece = logged(pick(0, 1) == 0 ? random_conv(first) : random_conv_transpose(first));
  const std::vector<Mutant> mutants =
      search_steps(piece, std::vector<std::string>{"enumerator"}, 3);
  RC_PRE(!mutants.empty());
  const Mutant& mutant = mutants[pick(0, std::ssize(mutants) - 1)];
  check_one(piece, mutant);
  RC_ASSERT(volume(verify(piece, mutant.program).wrong) * 2 < element_count(piece->shape));
}

TEST(Steps, AnUpsampledThreeByThreeNeedsTwoByTwo) {
  const Tensor piece = parse(
      "x = input[1,4,8,8] u = view[1,4,16,16](x, at=[0, i1, i2 / 2, i3 / 2])"
      "w = weight[5,4,3,3] y = conv(u, w, before=[1,1], after=[1,1])");
  EXPECT_EQ(by_steps(piece, "output phases, as conv")->operands[0]->operands[1]->shape,
            (Shape{20, 4, 2, 2}));
}

TEST(Steps, OfOnePieceReplayOnAnotherOrNotAtAll) {
  const Tensor piece = parse("x = input[3,5,131] w = weight[6,5,16] y = conv(x, w)");
  const std::string steps = "F(4,4) on axis 2, F(4,4) on axis 2, as conv axis by axis";
  EXPECT_TRUE(
      verify(piece, named(generate_mutants(piece, {}, {0, {steps, "fold, as conv", "?"}}), steps))
          .equal());
  EXPECT_FALSE(replay_steps(parse(kImages), steps));
  EXPECT_FALSE(replay_steps(piece, steps, std::vector<std::string>{"toom-cook"}));
}

TEST(FastFilters, AreRightAndRoundAsTheirGrowthSays) {
  for (const Bilinear& filter : fast_filters()) {
    const Tensor x = input("x", {64, 1, filter.data->shape[1]});
    const Tensor w = weight("w", {1, 1, filter.taps()});
    const auto applied = [](const Tensor& matrix, const Tensor& t) {
      return make(Transform{2}, {matrix, t});
    };
    const Tensor fast =
        applied(filter.output, make(Mul{}, {applied(filter.data, x), applied(filter.weights, w)}));
    const Tensor plain = make(Conv{}, {x, w});
    EXPECT_TRUE(verify(plain, fast).equal()) << filter.outputs() << " " << filter.taps();
    EXPECT_LT(error_against(model_of(fast), plain), 5e-7 * filter.growth)
        << filter.outputs() << " " << filter.taps();
  }
}

TEST(ToomCook, IsProvedAtRealSizesFromFewSamples) {
  const Tensor piece = parse(
      "x = input[1,64,56,56] w = weight[64,64,3,3] y = conv(x, w, before=[1,1], after=[1,1])");
  const Verdict verdict =
      verify(piece, by_steps(piece, "F(4,3) on axis 2, F(4,3) on axis 3, as matmul"));
  EXPECT_TRUE(verdict.equal());
  EXPECT_EQ(verdict.boxes, 144);
}

TEST(ToomCook, AWrongCoefficientIsCaught) {
  const Tensor piece = parse("x = input[1,2,16] w = weight[2,2,3] y = conv(x, w)");
  const Tensor broken = rewrite(by_steps(piece, "F(2,3) on axis 2, as matmul"),
                                [](const Tensor& node, std::vector<Tensor> operands) {
                                  Op op = node->op;
                                  if (auto* literal = std::get_if<Literal>(&op)) {
                                    std::ranges::replace(literal->values, Rational(1, 2),
                                                         Rational(500'001, 1'000'000));
                                  }
                                  return make(op, std::move(operands));
                                });
  EXPECT_EQ(verify(piece, broken).kind, Verdict::Kind::Differs);
}

TEST(Strassen, IsProvedAtOddExtentsNestedAndMixed) {
  for (const auto& [text, steps] : std::vector<std::pair<std::string_view, std::string_view>>{
           {kLargeProduct, "Strassen, as conv"},
           {"x = input[3, 27, 256] w = weight[256, 260] y = matmul(x, w)",
            "Strassen, Strassen, as matmul"},
           {"x = input[2, 260, 13, 10] w = weight[256, 260, 1, 1] b = weight[256] y = conv(x, w, "
            "b, strides=[2, 2], before=[1, 0])",
            "Strassen, Strassen, as matmul axis by axis"},
           {"x = input[1, 128, 70] w = weight[128, 128, 3] b = weight[128] y = conv(x, w, b)",
            "F(2,3) on axis 2, Strassen, as conv"}}) {
    const Tensor piece = parse(text);
    EXPECT_TRUE(verify(piece, by_steps(piece, steps)).equal()) << steps;
  }
}

TEST(Strassen, KeepsTheItemsOfABatchApart) {
  EXPECT_TRUE(!replay_steps(parse("x = input[512, 512] w = weight[512, 512] y = matmul(x, w)"),
                            "Strassen, as matmul"));
  const Tensor piece = parse("x = input[2, 17, 128] w = weight[128, 128] y = matmul(x, w)");
  const Array plain = evaluated(piece->operands[0]);
  const Feed feed{{"x", Array::generate(plain.type, plain.shape, [&](int64_t i) {
                     return plain.at(i) * (i < plain.size() / 2 ? 1e9 : 1);
                   })}};
  const Array actual =
      Session(runtime(), model_of(by_steps(piece, "Strassen, as matmul"))).run(feed).front();
  const Array expected = evaluated(piece, feed);
  for (int64_t i = actual.size() / 2; i < actual.size(); ++i)
    ASSERT_NEAR(actual.at(i), expected.at(i), 1e-4);
}

TEST(Strassen, IsRefusedWhereChannelsOrFiltersDifferInSize) {
  const Tensor piece = parse("x = input[1, 64, 256] w = weight[256, 256] y = matmul(x, w)");
  const Array plain = evaluated(piece->operands[1]);
  for (const char* steps : {"Strassen, as conv", "Strassen, Strassen, as matmul"}) {
    const auto is_refused = [&](const std::function<double(int64_t)>& scale) {
      const Feed feed{{"w", Array::generate(plain.type, plain.shape,
                                            [&](int64_t i) { return plain.at(i) * scale(i); })}};
      return mixes_unlike_weights(by_steps(piece, steps), [&](const Tensor& constant) {
        return evaluated(constant, feed);
      });
    };
    EXPECT_FALSE(is_refused([](int64_t i) { return i / 256 == 5 ? 4 : 1; }));
    EXPECT_TRUE(is_refused([](int64_t i) { return i / 256 == 5 ? 1e-3 : 1; }));
    EXPECT_TRUE(is_refused([](int64_t i) { return i % 256 == 200 ? 1e3 : 1; }));
  }
}

}  // namespace
}  // namespace tensormend::test
