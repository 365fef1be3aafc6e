#include <gmock/gmock.h>

#include "mltp/build.h"
#include "mltp/parse.h"
#include "mltp/print.h"
#include "tests/support/generators.h"

namespace tensormend::test {
namespace {

constexpr std::string_view kEveryOperator = R"(mltp 1
t0 = literal[6, 1](values=[1, -1/6, 0, 2, 3, 4])
x = input[1, 2, 6]
"w/1" = weight[2, 2, 3]
t1 = conv[1, 2, 5](x, "w/1", before=[1])
t2 = conv_transpose[1, 2, 12](t1, "w/1", strides=[2], after=[-1])
t3 = view[2, 6](t2, at=[0, i0, i1 * 2 + i1 / 3 - 1], where=[-i1 + 4 >= 0])
t4 = matmul[2, 1](t3, t0)
t5 = add[2, 6](t3, t4)
t6 = sum[1, 6](t5, axes=[0])
t7 = transform[6, 6](t0, t6)
t8 = concat[8, 6](t7, t3)
t9 = mul[2, 6](t3, t3)
t10 = patch[8, 6](t8, t9, boxes=[[1:5:3, 0:6]])
t11 = pointwise[8, 6](t10, function="LeakyRelu", alpha=0.1)
t12 = opaque[3](t11, type="Softmax", node=4)
return t12, t1
)";

TEST(Text, EveryOperatorReadsBack) {
  const std::vector<Tensor> results = parse_program(kEveryOperator);
  EXPECT_EQ(to_text(results), kEveryOperator);
  std::set<size_t> operators;
  for (const Tensor& node : post_order(results)) operators.insert(node->op.index());
  EXPECT_EQ(operators.size(), std::variant_size_v<Op>);
}

RC_GTEST_PROP(Text, AnyProgramReadsBackTheSame, ()) {
  const Tensor program = logged(random_program());
  RC_ASSERT(to_text(parse(to_text(program))) == to_text(program));
}

TEST(Text, LayoutDoesNotMatter) {
  EXPECT_EQ(parse("\xEF\xBB\xBF# sum\r\n\tx=input[2] # two\r\n\r\ny = add( x,x )")->digest,
            parse("x = input[2]\ny = add(x, x)\n")->digest);
}

TEST(Text, OddNamesReadBack) {
  for (const std::string name : {"", "return", "a \"b\"\\\n", "7", "größe"}) {
    EXPECT_EQ(parse(to_text(input(name, {1})))->variable()->name, name);
  }
}

TEST(Text, AMistakeHasItsPlaceAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "1:1: expected a name"},
      {"mltp 2", "1:6: this release reads versions up to 1"},
      {"x = input[2]\ny = add(x, z)", "2:12: z is not defined"},
      {"x = input[2] x = input[2]", "1:14: x is defined twice"},
      {"x = inptu[2]", "1:5: inptu is no operator"},
      {"x = input[0]", "extents start at 1"},
      {"x = input[99999999999999999999]", "too large"},
      {"x = input[2000000, 2000000]", "2^40"},
      {"x = input[2] y = input[3] z = add(x, y)", "add cannot broadcast [2] with [3]"},
      {"x = input[2] y = add[3](x, x)", "gives the shape [2], not [3]"},
      {"x = input[2] y = add(x, x, axis=1)", "add has no attribute axis"},
      {"x = input[2] y = view[2](x, at=[i1])", "i1 is no coordinate"},
      {"x = input[4] y = view[4](x, at=[i0 * i0])", "by constants only"},
      {"x = input[4] y = view[4](x, at=[i0 / 0])", "not positive"},
      {"x = input[4] y = view[4](x, at=[" + std::string(100, '('), "nested too deeply"},
      {"x = input[1, 2, 4] w = weight[2, 3, 1] y = conv(x, w)", "kernel for 3 channels"},
      {"x = input[4] y = input[2] z = patch(x, y, y, boxes=[[0:2], [1:3]])", "overlap"},
      {"x = literal[1](values=[1/0])", "division by zero"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT([&] { parse(text); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(message)))
        << text;
  }
}

}  // namespace
}  // namespace tensormend::test
