#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "onnx_io/model.h"
#include "runtime/ort/profile.h"

namespace tensormend {

/// ONNX Runtime would not load or run a model.
struct OrtError : SystemError {
  using SystemError::SystemError;
};

/// Input data, by name.
using Feed = std::map<std::string, Array>;

struct OrtLibrary;

/// The ONNX Runtime library, loaded through its C API, with the settings that a model is tuned for.
class OnnxRuntime {
 public:
  enum class Provider : uint8_t { Cpu, Cuda };

  struct Settings {
    int threads = 1;
    /// The shared library, or a folder that has it, such as a wheel's. Empty for the one that
    /// Tensormend was built with.
    std::filesystem::path library;
    Provider provider = Provider::Cpu;
  };

  /// Throws SystemError if the library lacks the provider, or the machine its device.
  explicit OnnxRuntime(const Settings& settings);

  [[nodiscard]] const Settings& settings() const;
  [[nodiscard]] std::string version() const;
  /// Returns 24 for the version 1.24.2.
  [[nodiscard]] int get_minor_version() const {
    return std::stoi(version().substr(version().find('.') + 1));
  }
  [[nodiscard]] std::string_view provider() const;
  /// The processor, and the GPU if that is the provider.
  [[nodiscard]] std::string hardware() const;
  /// Throws InputError if it is too old for a kernel library.
  void require_custom_operators() const;

 private:
  friend class Session;
  std::shared_ptr<const OrtLibrary> library_;
};

/// A model that is ready to run.
class Session {
 public:
  /// ONNX Runtime's own fusions have been wrong at times, so a reference runs without them, and on
  /// the CPU. A profiled session is a deployed one that records its runs.
  enum class Mode : uint8_t { Deployed, Reference, Profiled };

  /// What a session loads from files.
  struct Files {
    std::filesystem::path library;  ///< Of custom operators.
    std::filesystem::path model;    ///< If it has been written. Else it goes through memory.
  };

  Session(const OnnxRuntime& runtime, const onnx_io::Model& model, Mode mode = Mode::Deployed,
          const Files& files = {{}, {}});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// The outputs, in the model's order. Entries of `feed` that are no input are ignored. A run that
  /// takes over `seconds` is stopped, with an OrtError.
  std::vector<Array> run(const Feed& feed, std::optional<double> seconds = std::nullopt);
  /// The milliseconds of one run. Copies to and from a GPU are not counted.
  double time(const Feed& feed);
  /// The kernels of each run of a profiled session, which then records no more.
  std::vector<std::vector<KernelTime>> end_profile();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensormend
