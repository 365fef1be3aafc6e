#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <span>

#include "runtime/ort/session.h"

// For the files of this folder alone, since it brings in ONNX Runtime's header.

namespace tensormend {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// ONNX Runtime's C API, with exceptions and ownership.
struct OrtLibrary {
  explicit OrtLibrary(OnnxRuntime::Settings given);

  void check(OrtStatus* status) const;

  /// Calls a function whose last argument receives a new object.
  template <class T, class Function, class... Arguments>
  Owned<T> create(void (*release)(T*), Function function, Arguments... arguments) const {
    T* object = nullptr;
    check(function(arguments..., &object));
    return {object, release};
  }

  [[nodiscard]] bool has_provider(std::string_view name) const;
  /// With the threads of the settings, and silent.
  [[nodiscard]] Owned<OrtSessionOptions> session_options() const;
  void add_cuda(OrtSessionOptions* options) const;

  [[nodiscard]] Owned<OrtSession> open(const std::filesystem::path& model,
                                       OrtSessionOptions* options) const;
  /// `weights` are the model's external data. ONNX Runtime copies them.
  [[nodiscard]] Owned<OrtSession> open(std::span<const std::byte> model, const Feed& weights,
                                       OrtSessionOptions* options) const;

  /// A value that reads the array's own bytes.
  [[nodiscard]] Owned<OrtValue> borrow(const Array& array) const;
  /// Anything but a tensor of numbers comes back without bytes.
  [[nodiscard]] Array copy(OrtValue* value) const;

  OnnxRuntime::Settings settings;
  const OrtApiBase& base;
  const OrtApi* api;
  Owned<OrtEnv> environment{nullptr, nullptr};
  Owned<OrtMemoryInfo> memory{nullptr, nullptr};
};

/// Arrays as the two lists that the C API takes. They must outlive this.
struct BorrowedValues {
  BorrowedValues(const OrtLibrary& library, const Feed& arrays);

  std::vector<const char*> names;
  std::vector<OrtValue*> values;
  std::vector<Owned<OrtValue>> owners;
};

}  // namespace tensormend
