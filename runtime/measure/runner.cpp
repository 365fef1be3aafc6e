#include "runtime/measure/runner.h"

#include "base/deadline.h"
#include "base/memory_file.h"
#include "base/scratch_folder.h"
#include "onnx_io/randomness.h"
#include "onnx_io/write.h"
#include "runtime/cpu/timing.h"
#include "runtime/plan/session.h"

namespace tensormend {

namespace {

Runner runner_of(const std::shared_ptr<Session>& session) {
  return {.run = [session](const Feed& feed) { return session->run(feed); },
          .time = std::bind_front(&Session::time, session)};
}

}  // namespace

Runner ort_runner(const OnnxRuntime& runtime, const onnx_io::Model& model,
                  const std::filesystem::path& library) {
  return runner_of(std::make_shared<Session>(runtime, onnx_io::with_fixed_seeds(model),
                                             Session::Mode::Deployed, Session::Files{library}));
}

Runner library_runner(const OnnxRuntime& runtime, const ModelWithLibrary& compiled,
                      bool from_file) {
  const onnx_io::Model model = onnx_io::with_fixed_seeds(compiled.model);
  const auto library = std::make_shared<MemoryFile>(std::as_bytes(std::span(compiled.library)));
  Session::Files files{library->path()};
  std::optional<ScratchFolder> folder;
  if (from_file) {
    files.model = folder.emplace().path() / "model.onnx";
    OutputFile file(files.model);
    onnx_io::write_model(model, file);
  }
  return runner_of({new Session(runtime, model, Session::Mode::Deployed, files),
                    [library](Session* session) { delete session; }});
}

Runner plan_runner(const native::Plan& plan, const std::filesystem::path& ort_library) {
  const auto session = std::make_shared<native::PlanSession>(plan, ort_library);
  const auto given = [session](const Feed& feed) -> native::PlanSession& {
    for (const native::Port& port : session->plan().inputs) {
      if (feed.contains(port.name)) session->set_input(port.name, feed.at(port.name));
    }
    return *session;
  };
  const auto run = [=](const Feed& feed) {
    given(feed).run();
    std::vector<Array> outputs;
    while (outputs.size() < session->plan().outputs.size()) {
      const Array output = session->output(outputs.size());
      outputs.push_back(
          Array::adopt(output.type, output.shape, std::vector(std::from_range, output.bytes)));
    }
    return outputs;
  };
  const auto time = [=](const Feed& feed) {
    const Deadline clock(0);
    given(feed).run();
    return 1e3 * clock.elapsed();
  };
  return {run, time, [=](const Feed& feed) { return given(feed).time(); },
          native::cpu::rest_threads, [=] { return session->warnings(); }};
}

}  // namespace tensormend
