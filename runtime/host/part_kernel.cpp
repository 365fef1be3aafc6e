#include "runtime/host/part_kernel.h"

#include <cstring>
#include <mutex>
#include <utility>

#include "runtime/host/checksum.h"

namespace tensormend::host {

using native::cpu::Work;

PartKernel::PartKernel(const OrtApi& api, const TmGraph& graph, const TmPart& part,
                       WorkspacePool& pool)
    : api_(api), graph_(graph), part_(part), pool_(pool) {
  pool_.add_user();
}

PartKernel::~PartKernel() { pool_.remove_user(); }

OrtStatus* PartKernel::with_workspace(auto work) {
  Owned<Workspace> workspace = pool_.take();
  if (!workspace) return out_of_memory(api_);
  OrtStatus* status = work(*workspace);
  pool_.give_back(std::move(workspace));
  return status;
}

OrtStatus* PartKernel::adopt_weight(long input, const OrtValue* value) {
  const TmPort& port = part_.inputs[input];
  const TmProgram& first = part_.programs[0];
  Argument weight{};
  if (OrtStatus* status = read_argument(api_, value, port, weight)) return status;
  if (weights_[input] == weight.data) return nullptr;
  // Some weights are in the code, and the rewrites were checked with these.
  if (weights_[input] != nullptr ||
      !fits(weight, first.inputs[input], port,
            {first.registers, static_cast<size_t>(first.register_count)}) ||
      checksum({weight.data, weight.bytes}) != port.checksum)
    return bad_input(api_,
                     "the part's input %ld is not the weight that it was compiled with; compile "
                     "the model again, or load it without the library",
                     input);
  weights_[input] = weight.data;
  return nullptr;
}

OrtStatus* PartKernel::load(const OrtKernelInfo* info) {
  if (!weights_.allocate(part_.input_count)) return out_of_memory(api_);
  for (long i = 0; i < part_.input_count; ++i) {
    weights_[i] = nullptr;
    if (part_.inputs[i].is_weight == 0) continue;
    int is_constant = 0;
    const OrtValue* value = nullptr;
    if (OrtStatus* status = api_.KernelInfoGetConstantInput_tensor(info, i, &is_constant, &value))
      return status;
    if (is_constant != 0) {
      if (OrtStatus* status = adopt_weight(i, value)) return status;
    } else if (graph_.is_body != 0) {
      has_outer_weights_ = true;
    } else {
      return bad_input(api_, "the part's input %ld was compiled as a weight, and is not constant",
                       i);
    }
  }
  if (has_outer_weights_) return nullptr;
  const Pages* unused = nullptr;
  return with_workspace([&](Workspace& workspace) { return weights_for(0, workspace, unused); });
}

OrtStatus* PartKernel::adopt_outer_weights(OrtKernelContext* context) {
  const std::scoped_lock lock(derived_mutex_);
  for (long i = 0; i < part_.input_count; ++i) {
    if (part_.inputs[i].is_weight == 0) continue;
    const OrtValue* value = nullptr;
    if (OrtStatus* status = api_.KernelContext_GetInput(context, i, &value)) return status;
    if (OrtStatus* status = adopt_weight(i, value)) return status;
  }
  return nullptr;
}

OrtStatus* PartKernel::with_inputs(OrtKernelContext* context, auto work) {
  return with_workspace([&](Workspace& workspace) -> OrtStatus* {
    const std::span tensors = workspace.tensors.all();
    const Call call{context, tensors.first(part_.input_count),
                    tensors.subspan(part_.input_count, part_.output_count), workspace};
    for (long i = 0; i < part_.input_count; ++i) {
      if (part_.inputs[i].is_weight != 0) continue;
      const OrtValue* value = nullptr;
      if (OrtStatus* status = api_.KernelContext_GetInput(context, i, &value)) return status;
      if (OrtStatus* status = read_argument(api_, value, part_.inputs[i], call.inputs[i]))
        return status;
    }
    return work(call);
  });
}

OrtStatus* PartKernel::compute(OrtKernelContext* context) {
  if (OrtStatus* status = has_outer_weights_ ? adopt_outer_weights(context) : nullptr)
    return status;
  return with_inputs(context, [&](const Call& call) { return dispatch(call); });
}

OrtStatus* PartKernel::answer(OrtKernelContext* context) {
  return with_inputs(context, [&](const Call& call) {
    const bool takes = std::ranges::any_of(
        std::span(part_.programs, part_.program_count), [&](const TmProgram& program) {
          return size_program(program, part_, call.inputs, call.workspace.registers.all());
        });
    return write_flag(context, takes);
  });
}

OrtStatus* PartKernel::write_flag(OrtKernelContext* context, bool value) const {
  Argument flag{};
  OrtStatus* status = make_output(api_, context, 0, {}, {}, {}, flag);
  if (status == nullptr) *flag.data = static_cast<std::byte>(value);
  return status;
}

OrtStatus* PartKernel::weights_for(long program, Workspace& workspace, const Pages*& weights) {
  const std::scoped_lock lock(derived_mutex_);
  Derived* derived = &derived_;
  for (long i = 0; i < program; ++i) {
    if (!derived->next) derived->next = make<Derived>();
    derived = derived->next.get();
    if (derived == nullptr) return out_of_memory(api_);
  }
  weights = &derived->weights;
  if (derived->ready) return nullptr;
  const TmProgram& own = part_.programs[program];
  Pages temporary;
  if (!temporary.allocate(own.temporary_bytes) || !derived->weights.allocate(own.derived_bytes))
    return out_of_memory(api_);
  const Call call{nullptr, {}, {}, workspace};
  locate(own, call, *weights, temporary);
  OrtStatus* status =
      replay(own, {own.derivations, static_cast<size_t>(own.derivation_count)}, call);
  derived->ready = status == nullptr;
  return status;
}

OrtStatus* PartKernel::dispatch(const Call& call) {
  const std::span registers = call.workspace.registers.all();
  Pages copies;
  bool has_outputs = false;
  for (long i = 0; i < part_.program_count; ++i) {
    const TmProgram& program = part_.programs[i];
    if (!size_program(program, part_, call.inputs, registers)) continue;
    const Pages* weights = nullptr;
    if (OrtStatus* status = weights_for(i, call.workspace, weights)) return status;
    if (!std::exchange(has_outputs, true)) {
      for (long j = 0; j < part_.output_count; ++j) {
        if (OrtStatus* status = make_output(api_, call.context, j, program.outputs[j],
                                            part_.outputs[j], registers, call.outputs[j]))
          return status;
      }
      if (!copy_overwritten(part_, call.inputs, call.outputs, copies)) return out_of_memory(api_);
    }
    if (OrtStatus* status = run(program, *weights, call)) return status;
    if (std::ranges::all_of(std::span(program.watched, program.watched_count),
                            [&](long buffer) { return passes_guard(buffer, call.workspace); }))
      return nullptr;
  }
  if (part_.question != nullptr && !has_outputs) return pass_on(call);
  return bad_input(api_, "an input of %s lacks the shape that it was compiled for", part_.name);
}

OrtStatus* PartKernel::pass_on(const Call& call) const {
  for (long i = 0; i < part_.output_count; ++i) {
    Argument& result = call.outputs[i];
    const OrtValue* given = nullptr;
    OrtValue* output = nullptr;
    void* data = nullptr;
    OrtStatus* status = api_.KernelContext_GetInput(call.context, part_.input_count + i, &given);
    if (status == nullptr) status = read_argument(api_, given, part_.outputs[i], result);
    if (status == nullptr)
      status =
          api_.KernelContext_GetOutput(call.context, i, result.shape.data(), result.rank, &output);
    if (status == nullptr) status = api_.GetTensorMutableData(output, &data);
    if (status != nullptr) return status;
    if (result.bytes > 0) std::memcpy(data, result.data, result.bytes);
  }
  return nullptr;
}

void PartKernel::locate(const TmProgram& program, const Call& call, const Pages& derived,
                        const Pages& temporary) const {
  const Workspace& workspace = call.workspace;
  const auto address_of = [&](const TmBuffer& buffer) -> void* {
    const auto within = [&](const Pages& pages, long factor = 1) {
      return pages.start() == nullptr
                 ? nullptr
                 : pages.start() + registers_of(program, call)[buffer.offset] * factor;
    };
    switch (buffer.memory) {
      case kTmArena:
        return within(workspace.arena.pages());
      case kTmDerived:
        return within(derived);
      case kTmTemporary:
        return within(temporary);
      case kTmScratch:
        return within(workspace.scratch.pages(), std::ssize(workspace.shares.all()));
      case kTmInput:
        if (part_.inputs[buffer.offset].is_weight != 0) return weights_[buffer.offset];
        return call.inputs.empty() ? nullptr : call.inputs[buffer.offset].data;
      case kTmOutput:
        return call.outputs.empty() ? nullptr : call.outputs[buffer.offset].data;
      case kTmEmbedded:
        break;
    }
    return const_cast<void*>(buffer.data);
  };
  std::ranges::transform(std::span(program.buffers, program.buffer_count),
                         workspace.addresses.all().begin(), address_of);
}

const int64_t* PartKernel::registers_of(const TmProgram& program, const Call& call) {
  return call.context == nullptr ? program.registers : call.workspace.registers.all().data();
}

OrtStatus* PartKernel::replay(const TmProgram& program, std::span<const TmLaunch> launches,
                              const Call& call) const {
  const Workspace& workspace = call.workspace;
  const int64_t* registers = registers_of(program, call);
  const auto run_as = [](void* work, size_t worker) { static_cast<Work*>(work)->run_as(worker); };
  // The statistics are listed in the order in which the launches write them.
  std::span unwritten(program.watched, call.context == nullptr ? 0 : program.watched_count);
  for (const TmLaunch& launch : launches) {
    for (long i = 0; i < launch.buffer_count; ++i)
      workspace.arguments[i] = workspace.addresses[launch.buffers[i]];
    const std::span sizes = workspace.sizes.all().first(launch.size_count);
    for (long i = 0; i < launch.size_count; ++i) sizes[i] = registers[launch.sizes[i]];
    if (launch.kernel == nullptr) {
      if (OrtStatus* status = check_indices(workspace.arguments[0], sizes)) return status;
      continue;
    }
    Work work(launch.kernel, workspace.arguments.all().data(), sizes.first(launch.rank),
              workspace.shares.all());
    if (call.context == nullptr || work.workers() == 1) {
      work.run_as(0);
    } else if (OrtStatus* status =
                   api_.KernelContext_ParallelFor(call.context, run_as, work.workers(), 0, &work)) {
      return status;
    }
    if (!unwritten.empty() &&
        std::ranges::contains(std::span(launch.buffers, launch.buffer_count), unwritten.front())) {
      if (!passes_guard(unwritten.front(), workspace)) break;  // The next program takes over.
      unwritten = unwritten.subspan(1);
    }
  }
  return nullptr;
}

OrtStatus* PartKernel::check_indices(const void* indices, std::span<const int64_t> sizes) const {
  const long rows = sizes.back();
  const bool narrow = sizes[sizes.size() - 2] == sizeof(int);
  long count = 1;
  for (const long extent : sizes.first(sizes.size() - 2)) count *= extent;
  for (long i = 0; i < count; ++i) {
    const long index =
        narrow ? static_cast<const int*>(indices)[i] : static_cast<const long*>(indices)[i];
    if (index < -rows || index >= rows)
      return bad_input(api_, "Gather has the index %ld, outside a table of %ld", index, rows);
  }
  return nullptr;
}

OrtStatus* PartKernel::run(const TmProgram& program, const Pages& derived, const Call& call) const {
  if (!call.workspace.fit(program)) return out_of_memory(api_);
  locate(program, call, derived, Pages());
  if (OrtStatus* status =
          replay(program, {program.launches, static_cast<size_t>(program.launch_count)}, call))
    return status;
  // An output may also be an input, a constant or an earlier output.
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Argument& output = call.outputs[i];
    const void* result = call.workspace.addresses[program.results[i]];
    if (result != output.data) std::memcpy(output.data, result, output.bytes);
  }
  return nullptr;
}

bool PartKernel::passes_guard(long statistic, const Workspace& workspace) const {
  return *static_cast<const float*>(workspace.addresses[statistic]) < graph_.finite_bound;
}

}  // namespace tensormend::host
