#include "mltp/gather.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "mltp/build.h"
#include "tests/support/generators.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

bool gathers_as_evaluated(const Tensor& view) {
  std::vector<float> result(element_count(view->shape));
  return gather_view(*view, evaluated(view->operands[0]).bytes, result) &&
         std::ranges::equal(std::as_bytes(std::span(result)), evaluated(view).bytes);
}

RC_GTEST_PROP(Gather, AViewHasTheElementsThatTheEvaluatorGives, ()) {
  const Tensor view = logged(random_view(random_images()));
  if (view->as<View>() == nullptr) return;
  RC_ASSERT(gathers_as_evaluated(view));
}

TEST(Gather, ThreadsShareALargeTransposition) {
  EXPECT_TRUE(gathers_as_evaluated(transpose(weight("w", {1001, 700}), {1, 0})));
}

}  // namespace
}  // namespace tensormend::test
