#include "runtime/plan/session.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

namespace tensormend::native {
namespace {

std::span<std::byte> writable(const Array& array) {
  return {const_cast<std::byte*>(array.bytes.data()), array.bytes.size()};
}

Array blank(ElementType type, const Shape& shape) {
  return Array::adopt(type, shape, std::vector<std::byte>(element_count(shape) * size_of(type)));
}

}  // namespace

struct PlanSession::State {
  State(Plan given, std::filesystem::path library)
      : plan(std::move(given)),
        ort_library(std::move(library)),
        executor(platform_of(plan.target).load(plan, ort_library)),
        is_set(plan.inputs.size()) {
    note_sums();
    for (const Port& port : dynamic() ? plan.inputs : std::vector<Port>())
      held.push_back(blank(port.type, port.shape));
  }

  [[nodiscard]] bool dynamic() const { return !plan.sizing.empty(); }

  void note_sums() {
    sums = each(plan.watched, [&](const Port& port) { return executor->array_of(port); });
  }

  [[nodiscard]] bool data_was_finite() const {
    return std::ranges::all_of(sums, [](const Array& sum) { return sum.at(0) < kFiniteBound; });
  }

  /// Puts the held inputs into the arena. False if the plan declines their shapes.
  bool take_held() {
    if (!is_sized || !std::ranges::equal(held, plan.inputs, {}, &Array::shape, &Port::shape)) {
      if (!resize(plan, each(held, &Array::shape))) return false;
      is_sized = false;
      executor->follow_sizes();
      note_sums();
      is_sized = true;
    }
    for (size_t i = 0; i < held.size(); ++i)
      std::ranges::copy(held[i].bytes, writable(executor->array_of(plan.inputs[i])).begin());
    return true;
  }

  void run_dynamic() {
    unbound.clear();
    if (take_held()) {
      executor->run();
      if (plan.plain.empty() || data_was_finite()) return;
    }
    if (plan.plain.empty())
      throw InputError("the plan does not take the shapes {}", each(held, &Array::shape));
    if (!plan.plain.front().sizing.empty()) return run_plain_kernels();
    Executor& original = *plain_session().state_->executor;
    try {
      unbound = original.run_unbound(held);
    } catch (const SystemError& error) {
      throw InputError("the model does not take the shapes {}: {}", each(held, &Array::shape),
                       error.what());
    }
  }

  void run_plain_kernels() {
    PlanSession& session = plain_session();
    for (size_t i = 0; i < held.size(); ++i) session.set_input(plan.inputs[i].name, held[i]);
    session.run();
    while (unbound.size() < plan.outputs.size()) unbound.push_back(session.output(unbound.size()));
  }

  PlanSession& plain_session() {
    if (!plain) plain.emplace(plain_of(plan), ort_library);
    return *plain;
  }

  /// The outputs are copied to where a caller may be looking already.
  void run_plain() {
    PlanSession& session = plain_session();
    for (const Port& port : plan.inputs) session.set_input(port.name, executor->array_of(port));
    try {
      session.run();
    } catch (const SystemError& error) {
      if (!overridden) throw;
      throw InputError("the given initializers must keep the shapes of the plan's outputs: {}",
                       error.what());
    }
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      if (plan.buffers[plan.outputs[i].buffer].constant()) continue;
      std::ranges::copy(session.output(i).bytes,
                        writable(executor->array_of(plan.outputs[i])).begin());
    }
  }

  void require_inputs() const {
    for (size_t i = 0; i < is_set.size(); ++i) {
      if (is_set[i]) continue;
      const Port& port = plan.inputs[i];
      throw InputError("the input {:?} is missing; it is {}{}", port.name, port.type, port.shape);
    }
  }

  Plan plan;
  std::filesystem::path ort_library;
  std::unique_ptr<Executor> executor;
  std::vector<bool> is_set;
  std::vector<Array> sums;
  std::optional<PlanSession> plain;
  std::vector<Array> held;     // a dynamic plan's inputs, whose place in the arena may move
  std::vector<Array> unbound;  // its outputs, if the plain path has given them
  bool is_sized = true;        // the executor has followed the plan
  bool overridden = false;     // an optional input is set
  bool ran_plain = false;
};

PlanSession::PlanSession(Plan plan, const std::filesystem::path& ort_library)
    : state_(std::make_unique<State>(std::move(plan), ort_library)) {
  set_defaults();
}

void PlanSession::set_defaults() {
  for (const Port& port : plan().defaults) {
    set_input(port.name, {port.type, port.shape, plan().contents(port.buffer).first(port.bytes())});
  }
}

PlanSession::PlanSession(PlanSession&&) noexcept = default;
PlanSession& PlanSession::operator=(PlanSession&&) noexcept = default;
PlanSession::~PlanSession() = default;

const Plan& PlanSession::plan() const { return state_->plan; }

void PlanSession::set_input(std::string_view name, const Array& data) {
  if (std::ranges::count(optional_inputs(), name, &Port::name) > 0) {
    state_->plain_session().set_input(name, data);
    state_->overridden = true;
    return;
  }
  const std::vector<Port>& inputs = plan().inputs;
  const auto port = std::ranges::find(inputs, name, &Port::name);
  if (port == inputs.end()) {
    throw InputError("the plan has no input {:?}; it has {}", name,
                     std::views::transform(inputs, &Port::name));
  }
  if (data.type != port->type || (data.shape != port->shape && !state_->dynamic())) {
    throw InputError("the input {:?} must be {}{}, not {}{}", name, port->type, port->shape,
                     data.type, data.shape);
  }
  if (data.bytes.size() != element_count(data.shape) * size_of(data.type)) {
    throw InputError("the input {:?} has {} bytes for {}{}", name, data.bytes.size(), data.type,
                     data.shape);
  }
  const size_t place = port - inputs.begin();
  if (state_->dynamic() && state_->held[place].shape != data.shape)
    state_->held[place] = blank(data.type, data.shape);
  std::ranges::copy(data.bytes, input(place).begin());
}

std::span<std::byte> PlanSession::input(size_t i) {
  const std::span bytes = writable(
      state_->dynamic() ? state_->held.at(i) : state_->executor->array_of(plan().inputs.at(i)));
  state_->is_set[i] = true;
  return bytes;
}

std::span<const Port> PlanSession::optional_inputs() const {
  if (plan().plain.empty()) return {};
  return plan().plain.front().defaults;
}

void PlanSession::restore_defaults() {
  if (std::exchange(state_->overridden, false)) state_->plain_session().set_defaults();
}

void PlanSession::run() {
  State& state = *state_;
  state.require_inputs();
  if (state.dynamic()) return state.run_dynamic();
  if (!state.overridden) state.executor->run();
  state.ran_plain = state.overridden || (!state.plan.plain.empty() && !state.data_was_finite());
  if (state.ran_plain) state.run_plain();
}

double PlanSession::time(Weights weights) {
  state_->require_inputs();
  if (state_->dynamic() && !state_->take_held())
    throw InputError("the plan has no kernels to time at these shapes");
  return state_->executor->time(weights);
}

void PlanSession::run_timed(std::span<const size_t> launches, std::span<double> ms,
                            Weights weights) {
  state_->executor->run_timed(launches, ms, weights);
}

std::vector<std::string> PlanSession::warnings() const {
  return chain(state_->executor->warnings(),
               state_->plain ? state_->plain->warnings() : std::vector<std::string>());
}

Array PlanSession::output(size_t i) const {
  if (!state_->unbound.empty()) return state_->unbound.at(i);
  const Port& port = plan().outputs.at(i);
  // What is a constant here may be computed there.
  if (state_->ran_plain && plan().buffers[port.buffer].constant())
    return state_->plain_session().output(i);
  return state_->executor->array_of(port);
}

PlanSession session_on_zeros(Plan plan, const std::filesystem::path& ort_library) {
  // Pages that were never written are all one page, which is always in the cache.
  std::fill_n(const_cast<std::byte*>(plan.constants.data()), plan.leading_zeros, std::byte{0});
  PlanSession session(std::move(plan), ort_library);
  for (size_t i = 0; i < session.plan().inputs.size(); ++i) {
    std::ranges::fill(session.input(i), std::byte{0});
  }
  return session;
}

std::vector<double> profile(PlanSession& session, int runs) {
  std::vector<size_t> all;
  while (all.size() < session.plan().launches.size()) all.push_back(all.size());
  session.run();
  std::vector samples(runs, std::vector<double>(all.size()));
  for (std::vector<double>& sample : samples) session.run_timed(all, sample);
  std::vector<double> medians;
  for (const size_t i : all) {
    std::ranges::nth_element(samples, samples.begin() + runs / 2, {},
                             [&](const std::vector<double>& sample) { return sample[i]; });
    medians.push_back(samples[runs / 2][i]);
  }
  return medians;
}

}  // namespace tensormend::native
