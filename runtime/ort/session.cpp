#include "runtime/ort/session.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/machine.h"
#include "base/mapped_file.h"
#include "base/scratch_folder.h"
#include "onnx_io/write.h"
#include "runtime/ort/library.h"

namespace tensormend {
namespace {

using Clock = std::chrono::steady_clock;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// False if it was woken by a request to stop.
bool sleep_unless(const std::stop_token& done, double seconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  const std::chrono::duration<double> limit(std::min(seconds, 1e6));
  std::condition_variable_any().wait_for(lock, done, limit, [] { return false; });
  return !done.stop_requested();
}

}  // namespace

OnnxRuntime::OnnxRuntime(const Settings& settings)
    : library_(std::make_shared<const OrtLibrary>(settings)) {
  if (settings.provider != Provider::Cuda) return;
  if (!library_->has_provider("CUDAExecutionProvider")) {
    throw SystemError(
        "this ONNX Runtime {} has no CUDA provider; name one that has with --ort-library",
        version());
  }
  onnx_io::Model probe = onnx_io::blank_model(13);
  const auto type = onnx_io::TensorType::of(ElementType::Float, {1});
  probe.graph = {.nodes = {{.op_type = "Neg", .inputs = {"x"}, .outputs = {"y"}}},
                 .inputs = {{"x", type}},
                 .outputs = {{"y", type}}};
  try {
    Session(*this, probe).time({{"x", Array::of({1}, {0})}});
  } catch (const OrtError& error) {
    throw SystemError("there is no GPU that the CUDA provider can use: {}", error.what());
  }
}

std::string_view OnnxRuntime::provider() const {
  return settings().provider == Provider::Cuda ? "cuda" : "cpu";
}

std::string OnnxRuntime::hardware() const {
  return settings().provider == Provider::Cuda ? describe_gpu() + ", " + describe_processor()
                                               : describe_processor();
}

void OnnxRuntime::require_custom_operators() const {
  constexpr uint32_t kFirstToLendItsThreads = 17;
  if (library_->base.GetApi(kFirstToLendItsThreads) == nullptr)
    throw InputError("a kernel library needs ONNX Runtime 1.17, and this is {}", version());
}

const OnnxRuntime::Settings& OnnxRuntime::settings() const { return library_->settings; }
std::string OnnxRuntime::version() const { return library_->base.GetVersionString(); }

struct Session::State {
  /// Runs once, and adds the time to `ms`.
  std::vector<Owned<OrtValue>> run(const Feed& feed, double& ms,
                                   const OrtRunOptions* options = nullptr) const {
    std::vector<Owned<OrtValue>> borrowed;
    std::vector<const char*> input_names;
    std::vector<const OrtValue*> values;
    for (const std::string& name : inputs) {
      const auto given = feed.find(name);
      if (given == feed.end()) continue;
      input_names.push_back(name.c_str());
      values.push_back(borrowed.emplace_back(library->borrow(given->second)).get());
    }
    std::vector<const char*> output_names;
    for (const std::string& name : outputs) output_names.push_back(name.c_str());
    std::vector<OrtValue*> results(outputs.size());

    const auto start = Clock::now();
    library->check(library->api->Run(session.get(), options, input_names.data(), values.data(),
                                     values.size(), output_names.data(), results.size(),
                                     results.data()));
    ms += ms_since(start);

    std::vector<Owned<OrtValue>> owned;
    for (OrtValue* result : results) owned.emplace_back(result, library->api->ReleaseValue);
    return owned;
  }

  /// Binding an input copies it to the GPU, and the outputs stay there.
  [[nodiscard]] double time_on_device(const Feed& feed) const {
    const OrtApi& api = *library->api;
    const auto device = library->create(api.ReleaseMemoryInfo, api.CreateMemoryInfo, "Cuda",
                                        OrtDeviceAllocator, 0, OrtMemTypeDefault);
    const auto binding = library->create(api.ReleaseIoBinding, api.CreateIoBinding, session.get());
    for (const std::string& name : inputs) {
      if (!feed.contains(name)) continue;
      library->check(
          api.BindInput(binding.get(), name.c_str(), library->borrow(feed.at(name)).get()));
    }
    for (const std::string& name : outputs) {
      library->check(api.BindOutputToDevice(binding.get(), name.c_str(), device.get()));
    }
    library->check(api.SynchronizeBoundInputs(binding.get()));
    const auto start = Clock::now();
    library->check(api.RunWithBinding(session.get(), nullptr, binding.get()));
    library->check(api.SynchronizeBoundOutputs(binding.get()));
    return ms_since(start);
  }

  std::shared_ptr<const OrtLibrary> library;
  bool on_gpu = false;
  std::optional<ScratchFolder> profile_folder;

  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Owned<OrtSession> session{nullptr, nullptr};
};

Session::Session(const OnnxRuntime& runtime, const onnx_io::Model& model, Mode mode,
                 const Files& files)
    : state_(std::make_unique<State>(runtime.library_)) {
  const OrtLibrary& library = *runtime.library_;
  const OrtApi& api = *library.api;
  const auto options = library.session_options();
  if (mode == Mode::Reference) {
    library.check(api.SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
    library.check(api.DisableCpuMemArena(options.get()));
    library.check(api.AddSessionConfigEntry(options.get(), "session.disable_prepacking", "1"));
  }
  if (mode == Mode::Profiled) {
    const std::filesystem::path prefix = state_->profile_folder.emplace().path() / "profile";
    library.check(api.EnableProfiling(options.get(), prefix.c_str()));
  }

  state_->on_gpu =
      mode != Mode::Reference && library.settings.provider == OnnxRuntime::Provider::Cuda;
  if (state_->on_gpu) library.add_cuda(options.get());

  if (!files.library.empty()) {
    runtime.require_custom_operators();
    library.check(api.RegisterCustomOpsLibrary_V2(options.get(), absolute(files.library).c_str()));
  }
  for (const auto& input : model.graph.inputs) state_->inputs.push_back(input.name);
  for (const auto& output : model.graph.outputs) state_->outputs.push_back(output.name);
  if (!files.model.empty()) {
    state_->session = library.open(files.model, options.get());
    return;
  }

  // ONNX Runtime copies the detached weights, so the session does not hold on to the model.
  const onnx_io::InMemoryModel serialized = onnx_io::serialize(model);
  Feed weights;
  for (const onnx_io::StoredTensor& tensor : serialized.detached)
    weights[tensor.name] = tensor.array;
  std::jthread pager;
  if (!model.mappings.empty()) {
    // ONNX Runtime may copy its copy, by when the file's pages would be a third in memory.
    pager = std::jthread([&](const std::stop_token& done) {
      while (sleep_unless(done, 0.1)) model.release_pages();
    });
  }
  state_->session =
      library.open(std::as_bytes(std::span(serialized.message)), weights, options.get());
  model.release_pages();
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<Array> Session::run(const Feed& feed, std::optional<double> seconds) {
  const OrtApi& api = *state_->library->api;
  const auto options = state_->library->create(api.ReleaseRunOptions, api.CreateRunOptions);
  std::jthread watchdog;
  if (seconds) {
    watchdog = std::jthread([&](const std::stop_token& done) {
      if (sleep_unless(done, *seconds))
        api.ReleaseStatus(api.RunOptionsSetTerminate(options.get()));
    });
  }
  double ms = 0;
  std::vector<Array> outputs;
  for (const auto& value : state_->run(feed, ms, options.get())) {
    outputs.push_back(state_->library->copy(value.get()));
  }
  return outputs;
}

double Session::time(const Feed& feed) {
  if (state_->on_gpu) return state_->time_on_device(feed);
  double ms = 0;
  state_->run(feed, ms);
  return ms;
}

std::vector<std::vector<KernelTime>> Session::end_profile() {
  const OrtLibrary& library = *state_->library;
  OrtAllocator* allocator = nullptr;
  char* name = nullptr;
  library.check(library.api->GetAllocatorWithDefaultOptions(&allocator));
  library.check(library.api->SessionEndProfiling(state_->session.get(), allocator, &name));
  const std::filesystem::path file = name;
  allocator->Free(allocator, name);
  if (std::error_code ignored; !exists(file, ignored)) throw OrtError("it wrote no profile");
  return parse_profile(MappedFile::open(file).text());
}

}  // namespace tensormend
