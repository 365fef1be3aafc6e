#include "optimizer/measure/measurer.h"

#include <set>

#include "cache/code_digest.h"

namespace tensormend {

Digest Request::subject() const {
  Digest all = code_digest().then(Digest::of(job.kind + job.build));
  for (const Probe& probe : probes) all = all.then(probe.digest);
  return all;
}

std::vector<native::Numbers> Measurer::measure(std::span<const Request> requests,
                                               const Deadline& deadline) {
  std::vector<const Request*> missing;
  Digest batch;
  for (std::set<Digest> seen; const Request& request : requests) {
    batch = batch.then(request.subject());
    if (seen.insert(request.subject()).second && find(request).empty()) missing.push_back(&request);
  }
  if (!missing.empty()) run(missing, batch, deadline);
  std::vector<native::Numbers> results;
  for (const Request& request : requests) results.push_back(find(request));
  return results;
}

std::optional<Race> Measurer::try_out(Candidate& /*candidate*/, Candidate* /*incumbent*/,
                                      OutputCheck& /*check*/, const TrialRules& /*rules*/) {
  return std::nullopt;
}

void Measurer::run(std::span<const Request* const> /*requests*/, const Digest& /*batch*/,
                   const Deadline& /*deadline*/) {}

native::Numbers Measurer::find(const Request& request) const {
  const Digest subject = request.subject();
  if (const auto found = passing_.find(subject); found != passing_.end()) return found->second;
  const std::string target = native::target_name(request.job.build, request.device);
  return native::numbers_in(database_.find({request.job.kind, subject, target}).value_or(""));
}

void Measurer::record(const Request& request, const native::Numbers& numbers, bool lasting) {
  passing_[request.subject()] = numbers;
  disturbed_ += lasting ? 0 : 1;
  if (!lasting) return;
  const std::string target = native::target_name(request.job.build, request.device);
  database_.store({request.job.kind, request.subject(), target}, native::to_text(numbers));
}

}  // namespace tensormend
