#include "runtime/ort/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "base/machine.h"

namespace tensormend {
namespace {

/// The oldest version of the C API that has all that is used here.
constexpr uint32_t kApiVersion = 12;

std::filesystem::path library_in(const std::filesystem::path& given) {
  if (!is_directory(given)) return given;
  for (const auto& folder : {given, given / "capi", given / "lib"}) {
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
      if (entry.path().filename().string().starts_with("libonnxruntime.so")) return entry.path();
    }
  }
  throw InputError("there is no libonnxruntime.so in {}", given.string());
}

const OrtApiBase& load(const std::filesystem::path& given) {
  const std::string path =
      given.empty() ? TENSORMEND_ORT_LIBRARY : absolute(library_in(given)).string();
  // Later releases start to send telemetry before their interface can be told not to.
  setenv("ORT_DISABLE_TELEMETRY", "1", /*replace=*/0);
  // It is never closed: its threads and static objects outlive any session.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle == nullptr ? nullptr : dlsym(handle, "OrtGetApiBase");
  if (entry == nullptr) {
    const std::string cause = dlerror();
    if (given.empty()) throw SystemError("cannot load ONNX Runtime: {}", cause);
    throw InputError("cannot load ONNX Runtime: {}", cause);
  }
  return *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
}

/// ONNX Runtime's messages span lines.
std::string one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

}  // namespace

OrtLibrary::OrtLibrary(OnnxRuntime::Settings given)
    : settings(std::move(given)), base(load(settings.library)), api(base.GetApi(kApiVersion)) {
  if (api == nullptr) throw InputError("ONNX Runtime {} is too old", base.GetVersionString());
  environment = create(api->ReleaseEnv, api->CreateEnv, ORT_LOGGING_LEVEL_FATAL, "tensormend");
  check(api->DisableTelemetryEvents(environment.get()));
  memory = create(api->ReleaseMemoryInfo, api->CreateCpuMemoryInfo, OrtDeviceAllocator,
                  OrtMemTypeDefault);
}

void OrtLibrary::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api->ReleaseStatus);
  throw OrtError("{}", one_line(api->GetErrorMessage(status)));
}

bool OrtLibrary::has_provider(std::string_view name) const {
  char** names = nullptr;
  int count = 0;
  check(api->GetAvailableProviders(&names, &count));
  const bool found = std::ranges::contains(std::span(names, count), name);
  check(api->ReleaseAvailableProviders(names, count));
  return found;
}

void OrtLibrary::add_cuda(OrtSessionOptions* options) const {
  const auto cuda = create(api->ReleaseCUDAProviderOptions, api->CreateCUDAProviderOptions);
  // TF32 alone would use up the tolerance. Libraries before 1.18 lack the option, and say so.
  const char* key = "use_tf32";
  const char* off = "0";
  api->ReleaseStatus(api->UpdateCUDAProviderOptions(cuda.get(), &key, &off, 1));
  check(api->SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda.get()));
}

Owned<OrtValue> OrtLibrary::borrow(const Array& array) const {
  return create(api->ReleaseValue, api->CreateTensorWithDataAsOrtValue, memory.get(),
                const_cast<std::byte*>(array.bytes.data()), array.bytes.size(), array.shape.data(),
                array.shape.size(), static_cast<ONNXTensorElementDataType>(array.type));
}

Array OrtLibrary::copy(OrtValue* value) const {
  int is_tensor = 0;
  check(api->HasValue(value, &is_tensor));
  if (is_tensor != 0) check(api->IsTensor(value, &is_tensor));
  if (is_tensor == 0) return {};
  const auto info = create(api->ReleaseTensorTypeAndShapeInfo, api->GetTensorTypeAndShape, value);
  ONNXTensorElementDataType element{};
  size_t rank = 0;
  check(api->GetTensorElementType(info.get(), &element));
  check(api->GetDimensionsCount(info.get(), &rank));
  Shape shape(rank);
  check(api->GetDimensions(info.get(), shape.data(), rank));
  const auto type = static_cast<ElementType>(element);
  void* data = nullptr;
  check(api->GetTensorMutableData(value, &data));
  const auto* bytes = static_cast<const std::byte*>(data);
  return Array::adopt(type, shape,
                      std::vector(bytes, bytes + element_count(shape) * size_of(type)));
}

Owned<OrtSessionOptions> OrtLibrary::session_options() const {
  auto options = create(api->ReleaseSessionOptions, api->CreateSessionOptions);
  check(api->SetIntraOpNumThreads(options.get(), settings.threads));
  check(api->SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
  // An idle pool that spins would take the cores from whatever runs next.
  check(api->AddSessionConfigEntry(options.get(), "session.force_spinning_stop", "1"));
  return options;
}

Owned<OrtSession> OrtLibrary::open(const std::filesystem::path& model,
                                   OrtSessionOptions* options) const {
  const AllCores unbound;
  return create(api->ReleaseSession, api->CreateSession, environment.get(), model.c_str(), options);
}

Owned<OrtSession> OrtLibrary::open(std::span<const std::byte> model, const Feed& weights,
                                   OrtSessionOptions* options) const {
  const BorrowedValues external(*this, weights);
  if (!weights.empty()) {
    check(api->AddExternalInitializers(options, external.names.data(), external.values.data(),
                                       weights.size()));
  }
  const AllCores unbound;  // The session starts its threads now.
  return create(api->ReleaseSession, api->CreateSessionFromArray, environment.get(), model.data(),
                model.size(), options);
}

BorrowedValues::BorrowedValues(const OrtLibrary& library, const Feed& arrays) {
  for (const auto& [name, array] : arrays) {
    names.push_back(name.c_str());
    values.push_back(owners.emplace_back(library.borrow(array)).get());
  }
}

}  // namespace tensormend

#ifdef __SANITIZE_ADDRESS__
// ONNX Runtime never frees its description of the processor.
extern "C" const char* __lsan_default_suppressions() { return "leak:cpuinfo_"; }
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }
#endif
