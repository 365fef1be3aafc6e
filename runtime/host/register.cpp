// The one function that a kernel library exports, and its parts as ONNX Runtime's custom operators.

#include <mutex>
#include <utility>

#include "runtime/host/part_kernel.h"

extern "C" const TmGraph* const tensormend_graphs[];  // The last is null.

namespace tensormend::host {
namespace {

/// That of ONNX Runtime 1.17, the first to lend out its threads.
constexpr uint32_t kApiVersion = 17;

/// The operators of one part. See `TmPart`.
enum class Role : uint8_t { Compute, Question, Checkpoint };
constexpr std::array kRoles{Role::Compute, Role::Question, Role::Checkpoint};

struct Operator : OrtCustomOp {
  const TmGraph* graph;
  const TmPart* part;
  WorkspacePool* pool;
  Role role;
};

const Operator& own(const OrtCustomOp* op) { return *static_cast<const Operator*>(op); }

/// Returns null if `part` has no operator in `role`.
const char* get_operator_name(const TmPart& part, Role role) {
  return std::array{part.name, part.question, part.checkpoint}[std::to_underlying(role)];
}

ONNXTensorElementDataType get_input_type(const OrtCustomOp* op, size_t index) {
  const TmPart& part = *own(op).part;
  const size_t input_count = own(op).role == Role::Checkpoint ? 0 : part.input_count;
  return static_cast<ONNXTensorElementDataType>(
      index < input_count ? part.inputs[index].type : part.outputs[index - input_count].type);
}

size_t count_inputs(const OrtCustomOp* op) {
  const TmPart& part = *own(op).part;
  if (own(op).role == Role::Checkpoint) return 1;
  const bool passes_on = part.question != nullptr && own(op).role == Role::Compute;
  return part.input_count + (passes_on ? part.output_count : 0);
}

OrtStatus* create_kernel(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                         void** result) {
  Owned<PartKernel> kernel = make<PartKernel>(*api, *own(op).graph, *own(op).part, *own(op).pool);
  if (!kernel) return out_of_memory(*api);
  if (OrtStatus* status = own(op).role == Role::Compute ? kernel->load(info) : nullptr)
    return status;
  *result = kernel.release();
  return nullptr;
}

template <auto kMethod>
OrtStatus* call(void* kernel, OrtKernelContext* context) {
  return (static_cast<PartKernel*>(kernel)->*kMethod)(context);
}

Operator operator_for(const TmGraph& graph, const TmPart& part, WorkspacePool& pool, Role role) {
  using Op = const OrtCustomOp*;
  const auto required = [](Op, size_t) { return INPUT_OUTPUT_REQUIRED; };
  constexpr std::array kComputeFunctions{call<&PartKernel::compute>, call<&PartKernel::answer>,
                                         call<&PartKernel::pass_checkpoint>};
  return {{.version = kApiVersion,
           .GetName = [](Op op) { return get_operator_name(*own(op).part, own(op).role); },
           .GetExecutionProviderType = [](Op) { return "CPUExecutionProvider"; },
           .GetInputType = get_input_type,
           .GetInputTypeCount = count_inputs,
           .GetOutputType =
               [](Op op, size_t i) {
                 return own(op).role == Role::Compute
                            ? static_cast<ONNXTensorElementDataType>(own(op).part->outputs[i].type)
                            : ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL;
               },
           .GetOutputTypeCount = [](Op op) -> size_t {
             return own(op).role == Role::Compute ? own(op).part->output_count : 1;
           },
           .KernelDestroy =
               [](void* kernel) { Owned<PartKernel>(static_cast<PartKernel*>(kernel)).reset(); },
           .GetInputCharacteristic = required,
           .GetOutputCharacteristic = required,
           .GetInputMemoryType = [](Op, size_t) { return OrtMemTypeDefault; },
           .CreateKernelV2 = create_kernel,
           .KernelComputeV2 = kComputeFunctions[std::to_underlying(role)]},
          &graph,
          &part,
          &pool,
          role};
}

/// The floats in this processor's widest vectors, as far as kernels can use them.
long lanes_here() {
  __builtin_cpu_init();
  // Each feature of x86-64-v3 that kernels can use is named, since the libgcc of GCC 11 does not
  // know the levels.
  const bool has_v2 = __builtin_cpu_supports("popcnt") && __builtin_cpu_supports("sse3") &&
                      __builtin_cpu_supports("ssse3") && __builtin_cpu_supports("sse4.1") &&
                      __builtin_cpu_supports("sse4.2");
  const bool has_v3 = __builtin_cpu_supports("avx") && __builtin_cpu_supports("avx2") &&
                      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
                      __builtin_cpu_supports("f16c") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("lzcnt") && __builtin_cpu_supports("movbe");
  if (!has_v2 || !has_v3) return 4;
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl");
  return wide ? 16 : 8;
}

bool runs_here(const TmVersion& version) {
  if (version.lanes > lanes_here()) return false;
  return version.needs_vnni == 0 || (version.lanes == 16 ? __builtin_cpu_supports("avx512vnni")
                                                         : __builtin_cpu_supports("avxvnni"));
}

/// A graph's domain for one copy of ONNX Runtime, of which a process may have several.
struct Domain {
  Domain(const OrtApi& api, const TmVersion& version) : api(api), version(version), pool(version) {}
  Domain(const Domain&) = delete;
  Domain& operator=(const Domain&) = delete;
  ~Domain() { api.ReleaseCustomOpDomain(handle); }

  OrtStatus* create(const TmGraph& graph) {
    const size_t count = kRoles.size() * version.part_count;
    if (!operators.allocate(count)) return out_of_memory(api);
    OrtStatus* status = api.CreateCustomOpDomain(graph.domain, &handle);
    for (size_t i = 0; status == nullptr && i < count; ++i) {
      const TmPart& part = version.parts[i / kRoles.size()];
      const Role role = kRoles[i % kRoles.size()];
      if (get_operator_name(part, role) == nullptr) continue;
      operators[i] = operator_for(graph, part, pool, role);
      status = api.CustomOpDomain_Add(handle, &operators[i]);
    }
    return status;
  }

  const OrtApi& api;
  const TmVersion& version;
  WorkspacePool pool;
  List<Operator> operators;
  OrtCustomOpDomain* handle = nullptr;
  Domain* next = nullptr;
};

// ONNX Runtime takes no ownership of a domain, so each lives until the library is unloaded.
Mutex domains_mutex;
Domain* domains = nullptr;

/// A process may also end while it has sessions, and those keep their domain.
[[gnu::destructor]] void release_domains() {
  while (domains != nullptr) {
    Domain* domain = std::exchange(domains, domains->next);
    if (!domain->pool.in_use()) Owned<Domain>(domain).reset();
  }
}

OrtStatus* add_domain(const OrtApi& api, const TmGraph& graph, OrtSessionOptions* options) {
  const std::span versions(graph.versions, graph.version_count);
  const auto version = std::ranges::find_if(versions, runs_here);
  if (version == versions.end()) return nullptr;
  const std::scoped_lock lock(domains_mutex);
  Domain* domain = domains;
  while (domain != nullptr && (&domain->api != &api || &domain->version != &*version))
    domain = domain->next;
  if (domain == nullptr) {
    Owned<Domain> fresh = make<Domain>(api, *version);
    if (OrtStatus* status = fresh ? fresh->create(graph) : out_of_memory(api)) return status;
    fresh->next = domains;
    domain = domains = fresh.release();
  }
  return api.AddCustomOpDomain(options, domain->handle);
}

}  // namespace
}  // namespace tensormend::host

/// With too old a runtime or processor it registers nothing, and the model's functions run.
// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name.
extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  using namespace tensormend::host;
  const OrtApi* api = base->GetApi(kApiVersion);
  for (const TmGraph* const* graph = tensormend_graphs; api != nullptr && *graph != nullptr;
       ++graph) {
    if (OrtStatus* status = add_domain(*api, **graph, options)) return status;
  }
  return nullptr;
}
