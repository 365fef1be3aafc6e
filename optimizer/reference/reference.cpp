#include "optimizer/reference/reference.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "onnx_io/randomness.h"
#include "runtime/measure/distance.h"

namespace tensormend {
namespace {

template <class Byte>
std::string_view as_text(std::span<Byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The loading and each run send their error, which is empty for none. A run that works goes on
/// with the types and shapes of its outputs, and then the bytes of each.
void run_and_send(const onnx_io::Model& model, const OnnxRuntime& runtime,
                  std::span<const Feed> feeds, const Isolated::Send& send) {
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const std::exception& error) {
      send(error.what());
      return false;
    }
    send("");
    return true;
  };
  std::optional<Session> session;
  if (!attempt([&] {
        session.emplace(runtime, onnx_io::with_fixed_seeds(model), Session::Mode::Reference);
      })) {
    return;
  }
  for (const Feed& feed : feeds) {
    std::vector<Array> outputs;
    if (!attempt([&] { outputs = session->run(feed); })) continue;
    std::vector<std::pair<ElementType, Shape>> types;
    for (const Array& output : outputs) types.emplace_back(output.type, output.shape);
    send(nlohmann::json(types).dump());
    for (const Array& output : outputs) send(as_text(output.bytes));
  }
}

}  // namespace

ReferenceRuns::ReferenceRuns(const onnx_io::Model& model, const OnnxRuntime& runtime,
                             std::span<const Feed> feeds)
    : process_([&](const Isolated::Send& send) { run_and_send(model, runtime, feeds, send); }) {
  const std::string fault = process_.receive(Deadline::never()).value_or("it crashes");
  if (!fault.empty()) throw CannotLoad("ONNX Runtime cannot load it: {}", fault);
}

std::string ReferenceRuns::receive(const Deadline& deadline) {
  if (std::optional<std::string> message = process_.receive(deadline)) return std::move(*message);
  if (!deadline.passed()) throw OrtError("ONNX Runtime crashes");
  throw TooSlow(
      "one run takes over {:.1f} s; raise --time-limit, or give real data with --input "
      "NAME=FILE.npy",
      deadline.elapsed());
}

std::vector<Array> ReferenceRuns::next(const Deadline& deadline) {
  if (const std::string fault = receive(deadline); !fault.empty()) throw OrtError("{}", fault);
  const std::vector<std::pair<ElementType, Shape>> types =
      nlohmann::json::parse(receive(Deadline::never()));
  std::vector<Array> outputs;
  for (const auto& [type, shape] : types) {
    outputs.push_back(Array::adopt(type, shape, receive(Deadline::never())));
  }
  return outputs;
}

Reference Reference::of(const onnx_io::Model& model, const OnnxRuntime& runtime,
                        const TestInputs& inputs, double seconds) {
  std::optional<Reference> best;
  std::string fault;
  for (const Floats floats : {Floats::Normal, Floats::Positive}) {
    try {
      const Feed feed = inputs.feed(model, floats);
      // Each needs a new session, since only a first run draws known random numbers.
      ReferenceRuns runs(model, runtime, {&feed, 1});
      const std::vector<Array> outputs = runs.next(Deadline(seconds));
      const bool finite = std::ranges::none_of(outputs, &Array::has_non_finite);
      if (!best || finite || distance(best->outputs, best->outputs).vacuous) best = {feed, outputs};
      if (finite) break;
    } catch (const CannotLoad&) {
      throw;
    } catch (const TooSlow&) {
      if (!best) throw;
    } catch (const std::runtime_error& error) {
      fault = error.what();
    }
  }
  if (best) return *best;
  throw OrtError(
      "it does not run on the test data; check any --input-shape, or give real data with --input "
      "NAME=FILE.npy. The cause: {}",
      fault);
}

bool loads(const onnx_io::Model& model, const OnnxRuntime& runtime) try {
  const ReferenceRuns none(model, runtime, {});
  return true;
} catch (const CannotLoad&) {
  return false;
}

}  // namespace tensormend
