#include "compiler/cuda/backend.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "compiler/cuda/patches.h"
#include "compiler/cuda/print_cuda.h"
#include "compiler/cuda/schedules.h"
#include "runtime/cuda/gemm.h"
#include "runtime/cuda/limits.h"
#include "runtime/cuda/toolkit.h"

namespace tensormend::native::cuda {
namespace {

constexpr size_t kEnginesToTry = 5;

/// Remembers cuDNN's answers, since a refusal takes it a quarter of a second.
class Engines {
 public:
  Engines(Device device, bool tf32) : device_(std::move(device)), tf32_(tf32) {}

  std::vector<LibraryCall> operator()(LibraryCall call) {
    call.tf32 = tf32_;
    if (!call.convolves()) return as_gemm(call) ? std::vector{call} : std::vector<LibraryCall>();
    const Digest key = digest_of(call);
    const std::scoped_lock lock(*turn_);
    if (!known_.contains(key)) known_[key] = cudnn_engines(call, device_, kEnginesToTry);
    std::vector<LibraryCall> calls;
    for (const std::string& engine : known_.at(key)) calls.emplace_back(call).engine = engine;
    return calls;
  }

 private:
  Device device_;
  bool tf32_;
  std::map<Digest, std::vector<std::string>> known_;
  std::shared_ptr<std::mutex> turn_ = std::make_shared<std::mutex>();
};

void set_grid(KernelCall& call, const Kernel& kernel) {
  const auto [threads, points] = grid_of(kernel);
  call.threads = threads;
  call.points = points;
  call.extents = each(kernel.parallel_loops(), &Loop::extent);
  call.symbols = each(kernel.symbols(), &Index::typical);
  call.blocks = ceil_div(element_count(call.extents), points);
  for (size_t i = call.buffers.size(); i-- > 0;) {
    if (kernel.parameters[i].per_thread != 0)
      call.buffers.erase(call.buffers.begin() + static_cast<ptrdiff_t>(i));
  }
}

/// A block takes as many rows as give each thread a few elements. Products share their other factor
/// among several.
Shape stage_graph_sizes(const RowGroup& group, double between) {
  constexpr double kElements = 4 * kThreadsInATeam;
  constexpr double kRowsOfAProduct = 8;
  double widest = 1;
  bool multiplies = false;
  for (const Stage& stage : group.stages) {
    multiplies |= stage.product != nullptr;
    widest = std::max(widest, size_of(each(stage.nest.loops, &Loop::extent)) / group.all_rows());
  }
  const double fitting = kSharedBytes * group.all_rows() / (sizeof(float) * between);
  const double wanted = std::min(multiplies ? kRowsOfAProduct : kElements / widest, fitting);
  const auto likeliest =
      static_cast<int64_t>(std::bit_floor(std::max(static_cast<uint64_t>(wanted), 1UL)));
  const bool dynamic = group.stages.back().nest.loop(group.rows.back()).dynamic.has_value();
  Shape sizes;
  for (const int64_t size : {likeliest, multiplies ? ceil_div(likeliest, 2) : 4 * likeliest, 0L}) {
    const int64_t possible = dynamic ? size : std::min(size, group.row_count());
    if (!std::ranges::contains(sizes, possible)) sizes.push_back(possible);
  }
  return sizes;
}

}  // namespace

Backend backend(const Device& device, bool tf32) {
  // cuDNN's float32 engines work with channels first, and those for tensor cores with channels
  // last. They transpose anything else into their workspace, on each run.
  return {.target = "cuda",
          .device = device,
          .architecture = device.architecture,
          .schedules = std::bind_back(schedules_of, device.cores),
          .packing_order = packing_order,
          .finish_kernel = collect_patch,
          .set_grid = set_grid,
          .stage_graph_sizes = stage_graph_sizes,
          .block_bytes = kSharedBytes,
          .layouts = {.channels_last = tf32, .irregular = false},
          .library = {.engines = Engines(device, tf32), .leads = true, .channels_last = tf32},
          .rates = {.element = 12, .weight = 6, .launch = 1e7, .viewed_element = 6},
          // More arithmetic may reach a better kernel of cuDNN or cuBLAS.
          .promising = 1.3,
          .futile_families = {"slabs"},
          .evicts = true};
}

}  // namespace tensormend::native::cuda
