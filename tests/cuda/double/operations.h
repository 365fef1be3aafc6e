#pragma once

#include <cudnn_graph.h>

#include <cstring>
#include <map>
#include <memory>
#include <vector>

namespace tensormend::test::gpu {

/// What an engine's numerical notes say.
struct Numerics {
  bool tf32 = false;
  bool keeps_nans = false;
};

/// What has been set in one of cuDNN's descriptors.
struct Record {
  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, std::vector<char>> bytes;
  std::map<cudnnBackendAttributeName_t, std::vector<std::shared_ptr<Record>>> parts;
  Numerics numerics;  ///< Of a plan.

  template <class T>
  [[nodiscard]] std::vector<T> list(cudnnBackendAttributeName_t name) const {
    std::vector<T> values(bytes.at(name).size() / sizeof(T));
    std::memcpy(static_cast<void*>(values.data()), bytes.at(name).data(), bytes.at(name).size());
    return values;
  }
  template <class T>
  [[nodiscard]] T one(cudnnBackendAttributeName_t name) const {
    return list<T>(name).at(0);
  }
  [[nodiscard]] const Record& part(cudnnBackendAttributeName_t name) const {
    return *parts.at(name).at(0);
  }
};

/// Computes a graph of operations, by the formulas of cuDNN's manual.
void compute(const Record& graph, const Record& variant_pack, Numerics numerics);

}  // namespace tensormend::test::gpu
