#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/array.h"
#include "base/block.h"
#include "runtime/plan/sizing.h"

// A plan is a list of launches over one arena. All is decided: an executor only replays it.

namespace tensormend::native {

/// Each buffer starts at a multiple of this many bytes.
inline constexpr size_t kAlignment = 256;

inline constexpr int kMaxThreads = 1024;

constexpr size_t aligned(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// The blocks in which buffers lie. A file has their numbers.
enum class Memory : uint8_t {
  Arena,      ///< A session's values.
  Constants,  ///< What the file stores.
  Derived,    ///< The weights that the derivations transform and pack at load.
  Temporary,  ///< Their values in between.
  Scratch     ///< A session's values for one worker. With n workers, offsets and sizes are n-fold.
};

struct Buffer {
  Memory memory = Memory::Arena;
  size_t offset = 0;
  size_t bytes = 0;

  /// Whether it is the same in each run.
  [[nodiscard]] bool constant() const {
    return memory == Memory::Constants || memory == Memory::Derived;
  }
};

/// A buffer that holds a tensor in row-major order.
struct Port {
  std::string name;
  ElementType type = ElementType::Float;
  Shape shape;
  size_t buffer = 0;

  [[nodiscard]] size_t bytes() const { return element_count(shape) * size_of(type); }
};

/// A generated kernel. It takes the addresses of the buffers.
struct KernelCall {
  std::string symbol;
  std::vector<size_t> buffers;
  int64_t blocks = 0;   ///< Of a GPU's grid.
  int64_t threads = 0;  ///< In each block.
  Shape extents;        ///< Of the loops whose iterations a CPU's workers or a GPU's blocks share.
  Shape symbols;        ///< The values of those that a dynamic kernel has, by their numbers.
  int64_t points = 0;   ///< The iterations that one block takes.
};

/// A float32 tensor at any strides, in elements. An empty shape stands for none.
struct Strided {
  size_t buffer = 0;
  Shape shape;
  Shape strides;
  int64_t offset = 0;  ///< Of its first element.

  [[nodiscard]] float* address(std::span<std::byte* const> buffers) const {
    return reinterpret_cast<float*>(buffers[buffer]) + offset;
  }
};

/// A product for the target's library, with ONNX's shapes: a convolution if it has strides, and
/// else a matmul. All tensors but the bias have the result's rank.
///
///     result = relu(product(data, weights) + residual + bias)
struct LibraryCall {
  Strided data;
  Strided weights;
  Strided bias;
  Strided result;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
  int64_t groups = 1;
  bool relu = false;
  bool transposed = false;
  Strided residual;
  bool tf32 = false;   ///< The factors may be rounded to 11 bits.
  std::string engine;  ///< The one to prefer, if the library has several.
  size_t sizes = 0;    ///< For the compiler: its place in `LoweredModule::call_sizes`.

  [[nodiscard]] bool convolves() const { return !strides.empty(); }
};

/// Nodes without a kernel, as a model for ONNX Runtime.
struct OrtCall {
  size_t model = 0;           ///< The buffer of its bytes.
  std::vector<Port> weights;  ///< Those that the model names as external data.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> operators;
};

/// Fails the run unless each index lies from `-extent` to `extent - 1`.
struct RangeCheck {
  Port indices;
  int64_t extent = 0;
};

struct Launch {
  std::string label;  ///< For people: the operators, and how they run.
  std::variant<KernelCall, LibraryCall, OrtCall, RangeCheck> work;
  double multiply_adds = 0;  ///< In its products.
};

/// A plan's derived weights, from the time that one of its sessions has computed them.
struct DerivedMemory {
  std::mutex mutex;
  Block block;
};

/// Copies share the constants, and the derived weights.
struct Plan {
  std::string target;        ///< "cpu" or "cuda"
  std::string architecture;  ///< What the code needs of the device, as "x86-64-v3" or "sm_90".
  int threads = 1;  ///< Those that it is tuned for, and that a session uses unless it is told.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
  std::vector<Launch> derivations;  ///< Kernels that run once, at load.
  size_t arena_bytes = 0;
  size_t derived_bytes = 0;
  size_t temporary_bytes = 0;
  size_t scratch_bytes = 0;
  bool fixed_threads = false;  ///< Its kernels start their own, as they do up to version 2.
  size_t code = 0;             ///< The buffer of the compiled kernels.
  /// Made for a described device: nothing was timed on one, and no output was checked.
  bool unmeasured = false;
  size_t leading_zeros = 0;  ///< Bytes at the start of the constants, which a file leaves out.

  /// For each tensor that must be finite and free of outliers for the launches to be right, a
  /// statistic that is then under `kFiniteBound`.
  std::vector<Port> watched;
  /// At most one, without constants of its own. It has no rewrite, and is run in this one's place
  /// if a watched sum is not finite, or if an input is given that only it has.
  std::vector<Plan> plain;
  std::vector<Port> defaults;  ///< The constants for those inputs that need not be given.

  /// One, if the plan takes other shapes than its ports have now. Its plain path then also gets the
  /// shapes that this declines. For a CPU it is the model on ONNX Runtime.
  std::vector<Sizing> sizing;

  std::span<const std::byte> constants;
  std::shared_ptr<const void> owner;
  std::shared_ptr<DerivedMemory> derived;  ///< It may be null if there are no derivations.
  /// Set for a file's plan. See `MappedFile`: once the weights are derived, little of it is read.
  std::function<void()> release_pages;

  /// The bytes of a buffer among the constants.
  [[nodiscard]] std::span<const std::byte> contents(size_t buffer) const {
    return constants.subspan(buffers[buffer].offset, buffers[buffer].bytes);
  }
};

/// Pointers to all of them, the absent ones too.
template <class Call>
auto tensors_of(Call& call) {
  return std::array{&call.data, &call.weights, &call.bias, &call.residual, &call.result};
}

/// Pointers to the extents, the strides and the offset of each tensor that it has.
template <class Call>
auto sizes_of(Call& call) {
  std::vector<decltype(&call.data.offset)> all;
  for (auto* tensor : tensors_of(call)) {
    if (tensor->shape.empty()) continue;
    for (auto& extent : tensor->shape) all.push_back(&extent);
    for (auto& stride : tensor->strides) all.push_back(&stride);
    all.push_back(&tensor->offset);
  }
  return all;
}

/// Calls `visit` with the number of each buffer that a launch names.
template <class LaunchType, class Visit>
void for_each_buffer(LaunchType& launch, Visit visit) {
  if (auto* kernel = std::get_if<KernelCall>(&launch.work)) {
    for (auto& buffer : kernel->buffers) visit(buffer);
  } else if (auto* product = std::get_if<LibraryCall>(&launch.work)) {
    for (auto* tensor : tensors_of(*product)) {
      if (!tensor->shape.empty()) visit(tensor->buffer);
    }
  } else if (auto* part = std::get_if<OrtCall>(&launch.work)) {
    visit(part->model);
    for (auto* ports : {&part->weights, &part->inputs, &part->outputs}) {
      for (auto& port : *ports) visit(port.buffer);
    }
  } else {
    visit(std::get<RangeCheck>(launch.work).indices.buffer);
  }
}

/// The plain plan of `plan`, which has one, with the constants that they share.
Plan plain_of(const Plan& plan);

/// `fast` with `plain` in the place of the one that it has. What both store is stored once.
Plan with_plain(Plan fast, Plan plain);

/// Gives a plan with a `sizing` the numbers for inputs of these shapes. False if it declines them.
bool resize(Plan& plan, std::span<const Shape> inputs);

/// Throws InputError if it cannot have that many.
Plan with_threads(Plan plan, int threads);

/// The bytes of the weights that a run reads, as they are then.
size_t weight_bytes(const Plan& plan);

/// Throws InputError if a buffer is missing, lies outside its memory, or is too small for its
/// tensor.
void validate(const Plan& plan);

/// The ports, and a line for each launch with its buffers.
std::string to_text(const Plan& plan);

}  // namespace tensormend::native
