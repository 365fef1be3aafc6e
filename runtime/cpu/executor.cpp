#include "runtime/cpu/executor.h"

#include <functional>
#include <utility>

#include "base/block.h"
#include "base/deadline.h"
#include "base/machine.h"
#include "base/openmp.h"
#include "runtime/cpu/isa.h"
#include "runtime/cpu/loaded_code.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/timing.h"
#include "runtime/ort/bound_session.h"

namespace tensormend::native::cpu {
namespace {

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Plan& plan, std::filesystem::path ort_library)
      : plan_(plan),
        ort_library_(std::move(ort_library)),
        code_(plan.contents(plan.code)),
        shares_(plan.threads) {
    if (!plan.derivations.empty()) derive(*plan.derived);
    CpuExecutor::follow_sizes();
  }

  void follow_sizes() override {
    const auto fit = [](Block& block, size_t bytes) {
      constexpr size_t kMostSlack = 4;
      if (block.owner && bytes <= block.bytes.size() && bytes >= block.bytes.size() / kMostSlack)
        return;
      block = {};
      block = Block::allocate(bytes);
    };
    steps_.clear();
    fit(arena_, plan_.arena_bytes);
    fit(scratch_, plan_.scratch_bytes * plan_.threads);
    locate_buffers(derived_, {});
    for (const Launch& launch : plan_.launches) {
      steps_.push_back(std::visit([&](const auto& work) { return bind(work); }, launch.work));
    }
  }

  std::vector<Array> run_unbound(std::span<const Array> inputs) override {
    Feed feed;
    for (size_t i = 0; i < inputs.size(); ++i) feed[plan_.inputs[i].name] = inputs[i];
    if (last_session_.run_on) feed.merge(last_session_.run_on(feed));
    return each(plan_.outputs, [&](const Port& port) { return feed.at(port.name); });
  }

  [[nodiscard]] Array array_of(const Port& port) const override {
    const std::array<std::shared_ptr<const void>, 3> owners{arena_.owner, plan_.owner,
                                                            derived_.owner};
    return {port.type,
            port.shape,
            {addresses_[port.buffer], port.bytes()},
            owners.at(std::to_underlying(plan_.buffers[port.buffer].memory))};
  }

  void run() override {
    for (const Step& step : steps_) step();
  }

  double time(Weights weights) override {
    if (weights == Weights::Cold) evict_weights();
    const Deadline clock(0);
    run();
    return 1e3 * clock.elapsed();
  }

  void run_timed(std::span<const size_t> launches, std::span<double> ms, Weights weights) override {
    if (weights == Weights::Cold) evict_weights();
    for (const size_t i : launches) {
      const Deadline clock(0);
      steps_.at(i)();
      ms[i] += 1e3 * clock.elapsed();
    }
  }

 private:
  using Step = std::function<void()>;

  void locate_buffers(const Block& derived, const Block& temporary) {
    const std::array starts{arena_.bytes.data(), const_cast<std::byte*>(plan_.constants.data()),
                            derived.bytes.data(), temporary.bytes.data(), scratch_.bytes.data()};
    addresses_.clear();
    for (const auto& [memory, offset, bytes] : plan_.buffers) {
      std::byte* start = starts[std::to_underlying(memory)];
      addresses_.push_back(start == nullptr
                               ? start
                               : start + offset * (memory == Memory::Scratch ? plan_.threads : 1));
    }
  }

  void derive(DerivedMemory& shared) {
    const std::scoped_lock lock(shared.mutex);
    if (!shared.block.owner) {
      const Block block = Block::allocate(plan_.derived_bytes);
      const Block temporary = Block::allocate(plan_.temporary_bytes);
      locate_buffers(block, temporary);
      for (const Launch& launch : plan_.derivations) bind(std::get<KernelCall>(launch.work))();
      shared.block = block;
    }
    if (plan_.release_pages) plan_.release_pages();
    derived_ = shared.block;
  }

  void evict_weights() const {
    evict(plan_.constants);
    evict(derived_.bytes);
  }

  Step bind(const KernelCall& call) {
    std::vector<void*> arguments;
    for (const size_t buffer : call.buffers) arguments.push_back(addresses_[buffer]);
    return [this, &call, kernel = code_.find(call.symbol), arguments,
            sizes = chain(call.extents, call.symbols)] {
      Work work(kernel, arguments.data(), std::span(sizes).first(call.extents.size()), shares_);
      if (work.workers() == 1) return work.run_as(0);
      // A team of another size would make OpenMP end threads, and start them again.
#pragma omp parallel num_threads(plan_.threads)
      work.run_as(omp_get_thread_num());
    };
  }

  Step bind(const LibraryCall& call) { return bind_onednn(call, addresses_, plan_.threads); }

  Step bind(const OrtCall& call) {
    if (!ort_) ort_ = load_ort({.threads = plan_.threads, .library = ort_library_});
    const auto named = [&](std::span<const Port> ports) {
      Feed arrays;
      for (const Port& port : ports) arrays[port.name] = array_of(port);
      return arrays;
    };
    last_session_ = bind_session(ort_, plan_.contents(call.model), named(call.weights),
                                 named(call.inputs), named(call.outputs));
    return last_session_.run;
  }

  Step bind(const RangeCheck& check) {
    return std::bind_front(check_range, check, array_of(check.indices));
  }

  const Plan& plan_;
  std::filesystem::path ort_library_;
  Block arena_;
  Block scratch_;
  Block derived_;
  LoadedCode code_;
  std::vector<Share> shares_;
  std::vector<std::byte*> addresses_;
  std::shared_ptr<const OrtLibrary> ort_;
  BoundSession last_session_;
  std::vector<Step> steps_;
};

}  // namespace

Device describe() {
  return {describe_processor(), std::string(best_isa().name), available_cores()};
}

std::unique_ptr<Executor> load(const Plan& plan, const std::filesystem::path& ort_library) {
  const Isa* isa = find_isa(plan.architecture);
  if (isa == nullptr || !isa->available()) {
    throw InputError("the plan needs {}, and this processor has {}; compile the model here",
                     plan.architecture, best_isa().name);
  }
  return std::make_unique<CpuExecutor>(plan, ort_library);
}

}  // namespace tensormend::native::cpu
