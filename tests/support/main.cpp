#include <gmock/gmock.h>

#include <cstdlib>

int main(int argc, char** argv) {
  // A fixed seed makes each run the same. Set RC_PARAMS to search further.
  setenv("RC_PARAMS", "seed=1 max_success=1000", 0);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
