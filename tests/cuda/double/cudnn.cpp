// The real cuDNN checks each descriptor and makes each plan, for the described H100 in the place of
// a handle. Only the execution is the double's.

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <iterator>

#include "tests/cuda/double/gpu.h"
#include "tests/cuda/double/operations.h"

using namespace tensormend::test::gpu;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

using Descriptor = cudnnBackendDescriptor_t;

std::map<Descriptor, std::shared_ptr<Record>> records;

// They load at their first call. Before that the real library would take the double's name.
#define LAZY(name) [](auto... arguments) { return REAL(CUDNN_FILE, name)(arguments...); }
const auto real_create = LAZY(cudnnBackendCreateDescriptor);
const auto real_destroy = LAZY(cudnnBackendDestroyDescriptor);
const auto real_set = LAZY(cudnnBackendSetAttribute);
const auto real_get = LAZY(cudnnBackendGetAttribute);
const auto real_finalize = LAZY(cudnnBackendFinalize);

/// It has a name of its own, so that no time of it passes for an H100's.
cudnnStatus_t set_description(Descriptor properties) {
  std::ifstream file(DESCRIPTION_FILE);
  std::string text(std::istreambuf_iterator<char>(file), {});
  text.insert(text.find("NVIDIA"), "Test double of ");
  return real_set(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                  std::ssize(text), text.data());
}

cudnnStatus_t set_device(Descriptor descriptor, cudnnBackendAttributeName_t name) {
  static const auto properties = [] {
    Descriptor made = nullptr;
    real_create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    set_description(made);
    real_finalize(made);
    return made;
  }();
  return real_set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                  static_cast<const void*>(&properties));
}

size_t size_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR) return 1;
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                    type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  return wide ? 8 : 4;
}

bool has_note(Descriptor configuration, cudnnBackendNumericalNote_t note) {
  Descriptor engine = nullptr;
  int64_t count = 0;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  real_create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  real_get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
           static_cast<void*>(&engine));
  real_get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(),
           &count, notes.data());
  real_destroy(engine);
  return std::ranges::contains(notes.begin(), notes.begin() + count, note);
}

cudnnStatus_t cudnn_status(const std::function<cudnnStatus_t()>& call) {
  cudnnStatus_t status = CUDNN_STATUS_EXECUTION_FAILED;
  guarded([&] { status = call(); });
  return status;
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_EXECUTION_FAILED ? last_fault()
                                                 : REAL(CUDNN_FILE, cudnnGetErrorString)(status);
}

void cudnnGetLastErrorString(char* message, size_t size) {
  REAL(CUDNN_FILE, cudnnGetLastErrorString)(message, size);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  wait_for_device();
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, Descriptor* made) {
  return cudnn_status([&] {
    const cudnnStatus_t status = real_create(type, made);
    records[*made] = std::make_shared<Record>(type);
    return status;
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(Descriptor descriptor) {
  return cudnn_status([&] {
    records.erase(descriptor);
    return real_destroy(descriptor);
  });
}

cudnnStatus_t cudnnBackendSetAttribute(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  return cudnn_status([&] {
    Record& record = *records.at(descriptor);
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      for (Descriptor part : std::span(static_cast<const Descriptor*>(values), count)) {
        record.parts[name].push_back(records.at(part));
        if (name != CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) continue;
        record.numerics = {has_note(part, CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
                           has_note(part, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP)};
      }
    } else {
      record.bytes[name].assign_range(
          std::span(static_cast<const char*>(values), count * size_of(type)));
    }
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
      return set_device(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    if (name == CUDNN_ATTR_DEVICEPROP_DEVICE_ID) {
      require(type == CUDNN_TYPE_INT32, "a device's number has 32 bits");
      return set_description(descriptor);
    }
    if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH &&
        record.part(name).bytes.contains(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)) {
      set_device(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    }
    return real_set(descriptor, name, type, count, values);
  });
}

cudnnStatus_t cudnnBackendFinalize(Descriptor descriptor) {
  return cudnn_status([&] { return real_finalize(descriptor); });
}

cudnnStatus_t cudnnBackendGetAttribute(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t* count, void* values) {
  return cudnn_status([&] {
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
      for (Descriptor result : std::span(static_cast<Descriptor*>(values), most)) {
        records.at(result)->parts = records.at(descriptor)->parts;
      }
    }
    return real_get(descriptor, name, type, most, count, values);
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, Descriptor plan, Descriptor variant_pack) {
  return cudnn_status([&] {
    const Record& planned = *records.at(plan);
    require(planned.one<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) == handle,
            "a plan is for its handle");
    int64_t bytes = 0;
    int64_t count = 0;
    real_get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count, &bytes);
    enqueue(handle->stream, [bytes, planned, pack = *records.at(variant_pack)] {
      void* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
      require_memory(workspace, bytes);
      std::memset(workspace, 0xff, bytes);
      compute(planned.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                  .part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH),
              pack, planned.numerics);
    });
    return CUDNN_STATUS_SUCCESS;
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
