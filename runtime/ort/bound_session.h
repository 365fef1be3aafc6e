#pragma once

#include <functional>
#include <memory>
#include <span>

#include "runtime/ort/session.h"

// ONNX Runtime for an executor, which has a model as bytes only and so needs no protobuf.

namespace tensormend {

std::shared_ptr<const OrtLibrary> load_ort(const OnnxRuntime::Settings& settings);

struct BoundSession {
  /// On the bytes of the bound inputs. It writes over those of the bound outputs.
  std::function<void()> run;
  /// On other inputs. The outputs are new, and have the same names.
  std::function<Feed(const Feed&)> run_on;
};

/// `weights` are the model's external data.
BoundSession bind_session(std::shared_ptr<const OrtLibrary> library,
                          std::span<const std::byte> model, const Feed& weights, Feed inputs,
                          Feed outputs);

}  // namespace tensormend
