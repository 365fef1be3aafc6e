#include "runtime/ort/profile.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/ort/session.h"

namespace tensormend {

std::vector<std::vector<KernelTime>> parse_profile(std::string_view text) try {
  std::vector<std::vector<KernelTime>> runs;
  std::vector<KernelTime> kernels;
  // An event is written when it ends, so a run follows its kernels.
  for (const nlohmann::json& event : nlohmann::json::parse(text)) {
    std::string name = event.at("name");
    if (name == "model_run") runs.push_back(std::exchange(kernels, {}));
    if (!name.ends_with("_kernel_time")) continue;
    std::string type = event.at("args").at("op_name");
    if (type == "If" || type == "Loop" || type == "Scan") continue;
    kernels.emplace_back(std::move(name), std::move(type), 1e-3 * event.at("dur").get<double>());
  }
  return runs;
} catch (const nlohmann::json::exception& error) {
  throw OrtError("its profile cannot be read: {}", error.what());
}

}  // namespace tensormend
