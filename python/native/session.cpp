// `PlanSession` behind a C interface, for python/tensormend/session.py. No exception leaves it.

#include "runtime/plan/session.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <new>

#include "base/error.h"
#include "runtime/plan/file.h"

using tensormend::native::DerivedMemory;
using tensormend::native::Plan;
using tensormend::native::PlanSession;
using tensormend::native::Port;

/// The status is that of the command line, and stays zero unless the call fails.
struct Failure {
  int status;
  std::array<char, 2048> message;
};

/// A port, or a tensor. It points into the session, or to the caller's data.
struct TensorView {
  const char* name;
  size_t name_size;
  std::array<int64_t, tensormend::kMaxRank> shape;
  size_t rank;
  size_t element_size;
  int element_type;
  const std::byte* data;
};

namespace {

constexpr int kBadInput = 2;
constexpr int kFailure = 4;

void attempt(Failure& failure, const auto& work) noexcept {
  const auto record = [&](int status, std::string_view message) {
    failure = {status, {}};
    message.copy(failure.message.data(), failure.message.size() - 1);
  };
  try {
    work();
  } catch (const tensormend::InputError& error) {
    record(kBadInput, error.what());
  } catch (const std::bad_alloc&) {
    record(kFailure, "out of memory");
  } catch (const std::exception& error) {
    record(kFailure, error.what());
  }
}

TensorView view_of(const std::string& name, const tensormend::Array& array) {
  TensorView view{.name = name.data(),
                  .name_size = name.size(),
                  .rank = std::min(array.shape.size(), tensormend::kMaxRank),
                  .element_size = size_of(array.type),
                  .element_type = static_cast<int>(array.type),
                  .data = array.bytes.data()};
  std::copy_n(array.shape.begin(), view.rank, view.shape.begin());
  return view;
}

/// Each session reads its plan anew, and gets the derived weights of an equal one that is open.
Plan sharing_weights(Plan plan) {
  static std::mutex mutex;
  static std::map<tensormend::Digest, std::weak_ptr<DerivedMemory>> open;
  const tensormend::Digest digest = digest_of(plan);
  const std::scoped_lock lock(mutex);
  std::erase_if(open, [](const auto& entry) { return entry.second.expired(); });
  if (const auto earlier = open[digest].lock()) plan.derived = earlier;
  open[digest] = plan.derived;
  return plan;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// `threads` is null for those that the plan is tuned for.
PlanSession* tensormend_open(const char* file, const char* ort_library, const int* threads,
                             Failure* failure) {
  PlanSession* session = nullptr;
  attempt(*failure, [&] {
    const Plan plan = sharing_weights(tensormend::native::read_plan(file));
    session =
        new PlanSession(threads == nullptr ? plan : with_threads(plan, *threads), ort_library);
  });
  return session;
}

void tensormend_close(PlanSession* session) { delete session; }

bool tensormend_is_dynamic(const PlanSession* session) { return !session->plan().sizing.empty(); }

/// Gives its i-th warning as a message, or leaves that empty.
void tensormend_warning(const PlanSession* session, size_t i, Failure* warning) {
  attempt(*warning, [&] {
    const std::vector<std::string> all = session->warnings();
    if (i < all.size()) all[i].copy(warning->message.data(), warning->message.size() - 1);
  });
}

/// False if there is no i-th port of that kind: 0 for inputs, 1 for optional ones, 2 for outputs.
bool tensormend_port(const PlanSession* session, int kind, size_t i, TensorView* view) {
  const std::array<std::span<const Port>, 3> kinds{
      session->plan().inputs, session->optional_inputs(), session->plan().outputs};
  const std::span ports = kinds.at(kind);
  if (i >= ports.size()) return false;
  *view = view_of(ports[i].name, {ports[i].type, ports[i].shape});
  return true;
}

/// The inputs are row-major arrays of their ports' types. The optional ones follow the others, and
/// have no data where they are not given. The outputs last until the next run.
void tensormend_run(PlanSession* session, const TensorView* inputs, TensorView* outputs,
                    Failure* failure) {
  attempt(*failure, [&] {
    session->restore_defaults();
    for (const Port& port : tensormend::chain(session->plan().inputs, session->optional_inputs())) {
      const TensorView& given = *inputs++;
      const Port actual{.type = port.type,
                        .shape = {given.shape.begin(), given.shape.begin() + given.rank}};
      if (given.data != nullptr)
        session->set_input(port.name, {port.type, actual.shape, {given.data, actual.bytes()}});
    }
    session->run();
    for (size_t i = 0; i < session->plan().outputs.size(); ++i)
      outputs[i] = view_of(session->plan().outputs[i].name, session->output(i));
  });
}

}  // extern "C"
#pragma GCC visibility pop
