#include "runtime/ort/bound_session.h"

#include "runtime/ort/library.h"

namespace tensormend {
namespace {

struct Bound {
  void run() {
    library->check(library->api->Run(session.get(), nullptr, read.names.data(), read.values.data(),
                                     inputs.size(), written.names.data(), outputs.size(),
                                     written.values.data()));
  }

  Feed run_on(const Feed& feed) {
    const BorrowedValues given(*library, feed);
    std::vector<OrtValue*> results(outputs.size());
    library->check(library->api->Run(session.get(), nullptr, given.names.data(),
                                     given.values.data(), feed.size(), written.names.data(),
                                     results.size(), results.data()));
    std::vector<Owned<OrtValue>> owned;
    for (OrtValue* result : results) owned.emplace_back(result, library->api->ReleaseValue);
    Feed fresh;
    for (size_t i = 0; i < results.size(); ++i) fresh[written.names[i]] = library->copy(results[i]);
    return fresh;
  }

  std::shared_ptr<const OrtLibrary> library;
  Owned<OrtSession> session;
  Feed inputs;
  Feed outputs;
  BorrowedValues read{*library, inputs};
  BorrowedValues written{*library, outputs};
};

}  // namespace

std::shared_ptr<const OrtLibrary> load_ort(const OnnxRuntime::Settings& settings) {
  return std::make_shared<const OrtLibrary>(settings);
}

BoundSession bind_session(std::shared_ptr<const OrtLibrary> library,
                          std::span<const std::byte> model, const Feed& weights, Feed inputs,
                          Feed outputs) {
  const auto options = library->session_options();
  // With a memory pattern the second run allocates everything anew, and later ones are no faster.
  library->check(library->api->DisableMemPattern(options.get()));
  Owned<OrtSession> session = library->open(model, weights, options.get());
  const auto bound = std::make_shared<Bound>(std::move(library), std::move(session),
                                             std::move(inputs), std::move(outputs));
  return {std::bind_front(&Bound::run, bound), std::bind_front(&Bound::run_on, bound)};
}

}  // namespace tensormend
