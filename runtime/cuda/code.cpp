#include "runtime/cuda/code.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace tensormend::native::cuda {

using Json = nlohmann::json;

std::string pack(const Cubins& cubins) {
  Json all = Json::object();
  for (const auto& [symbol, cubin] : cubins) {
    all[symbol] = Json::binary(std::vector<uint8_t>(cubin.begin(), cubin.end()));
  }
  std::string packed;
  Json::to_msgpack(all, packed);
  return packed;
}

Cubins unpack(std::span<const std::byte> code) try {
  const Json all =
      Json::from_msgpack(std::string_view(reinterpret_cast<const char*>(code.data()), code.size()));
  Cubins cubins;
  for (const auto& [symbol, cubin] : all.items()) {
    cubins[symbol].assign(cubin.get_binary().begin(), cubin.get_binary().end());
  }
  return cubins;
} catch (const Json::exception& error) {
  throw InputError("the plan's kernels are damaged: {}", error.what());
}

}  // namespace tensormend::native::cuda
