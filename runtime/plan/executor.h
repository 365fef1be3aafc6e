#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/plan/plan.h"

// What each target gives to `PlanSession`.

namespace tensormend::native {

/// A processor or a GPU, as far as compiling for it needs to know.
struct Device {
  std::string name;          ///< As the database knows it.
  std::string architecture;  ///< The best that it runs. See `Plan`.
  int cores = 1;             ///< Or multiprocessors.
  std::string description;   ///< A GPU's, in cuDNN's JSON.

  bool operator==(const Device&) const = default;
};

/// Whether the weights are in the caches, as those of a small model are.
enum class Weights : uint8_t { Warm, Cold };

/// Replays one plan, which outlives it. The methods are those of `PlanSession`.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// The host memory of a port of the plan.
  [[nodiscard]] virtual Array array_of(const Port& port) const = 0;
  virtual void run() = 0;
  virtual double time(Weights weights) = 0;
  virtual void run_timed(std::span<const size_t> launches, std::span<double> ms,
                         Weights weights) = 0;

  [[nodiscard]] virtual std::vector<std::string> warnings() const { return {}; }

  // For a plan with a `sizing`.

  /// After `resize`. The arena loses its contents.
  virtual void follow_sizes() = 0;
  /// Of a plan that is one launch of ONNX Runtime: the outputs, for inputs of any shapes.
  virtual std::vector<Array> run_unbound(std::span<const Array> /*inputs*/) { return {}; }
};

struct Platform {
  std::string_view target;
  /// This machine's. Throws SystemError if it has none.
  Device (*describe)();
  std::unique_ptr<Executor> (*load)(const Plan& plan, const std::filesystem::path& ort_library);
};

std::span<const Platform> platforms();
/// Throws InputError if there is no such target.
const Platform& platform_of(std::string_view target);

/// Does the check's work on its indices.
void check_range(const RangeCheck& check, const Array& indices);

}  // namespace tensormend::native
