#include "runtime/cpu/work.h"

#include <gmock/gmock.h>

#include <thread>
#include <vector>

namespace tensormend::test {
namespace {

void count_tasks(void* const* buffers, const int64_t* /*extents*/, int64_t begin, int64_t end,
                 int64_t /*worker*/) {
  for (int64_t task = begin; task < end; ++task) ++static_cast<std::atomic<int>*>(buffers[0])[task];
}

TEST(Work, IsDoneOnceByHoweverManyWorkersTurnUp) {
  for (const int64_t rows : {1, 3, 1000}) {
    for (const auto& [most, present] : {std::pair(1, 1), {2, 2}, {64, 1}, {64, 5}}) {
      std::vector<std::atomic<int>> counts(rows * 7);
      std::vector<native::cpu::Share> shares(most);
      const std::array extents{rows, int64_t{7}};
      void* const buffer = counts.data();
      native::cpu::Work work(count_tasks, &buffer, extents, shares);
      std::vector<std::jthread> workers;
      for (int i = 0; i < present; ++i) workers.emplace_back([&, i] { work.run_as(i); });
      workers.clear();
      EXPECT_TRUE(std::ranges::all_of(counts, [](const auto& count) { return count == 1; }));
    }
  }
}

}  // namespace
}  // namespace tensormend::test
