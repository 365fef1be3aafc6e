#include "optimizer/measure/remote_measurer.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <random>
#include <ranges>

#include "base/parallel.h"
#include "runtime/plan/file.h"

namespace tensormend {
namespace {

/// The other machine gets no second question about a close call.
constexpr RaceRules kRemoteRace{.min_rounds = 7, .seconds = 4, .warm_each_round = true};

Database::Key key_of_device(const Digest& series) { return {"device", series, ""}; }

}  // namespace

size_t merge_results(const native::JobResults& results, Database& database) {
  database.in_one_transaction([&] {
    database.store(key_of_device(results.series), to_text(results.device));
    for (const auto& [kind, subject, build, numbers, failure] : results.results) {
      if (!failure.empty()) continue;
      database.store({kind, subject, native::target_name(build, results.device.name)},
                     native::to_text(native::numbers_in(numbers)));
    }
  });
  return std::ranges::count(results.results, std::string_view(), &native::JobResult::failure);
}

RemoteMeasurer::RemoteMeasurer(const std::filesystem::path& folder, const std::string& target,
                               Database& database)
    : Measurer(database), folder_(folder), queue_{target} {
  std::error_code error;
  if (create_directories(folder, error); error) {
    throw InputError("cannot make the folder {}: {}", folder.string(), error.message());
  }
  const std::optional<native::JobList> last = folder_.jobs();
  const std::optional<native::JobResults> results = folder_.results();
  if (last && last->target != target) {
    throw InputError("{} has jobs for the target {}; give another folder", folder.string(),
                     last->target);
  }
  std::random_device random;
  queue_.series = Digest::of(fmt::format("{}", std::array{random(), random(), random(), random()}));
  if (last) queue_.series = last->series;
  if (results) merge_results(*results, database);
}

std::optional<native::Device> RemoteMeasurer::device() const {
  return native::device_in(database().find(key_of_device(queue_.series)).value_or(""));
}

void RemoteMeasurer::aim_at(std::string build, std::string device) {
  build_ = std::move(build);
  device_ = std::move(device);
}

size_t RemoteMeasurer::send() const {
  folder_.write(queue_);
  return queue_.jobs.size();
}

std::vector<std::string> RemoteMeasurer::notes() const {
  if (failed_ == 0) return {};
  return {fmt::format(
      "Up to {} measurements of a round failed on the other machine, so rewrites may be missing.",
      failed_)};
}

native::Numbers RemoteMeasurer::result_of(const native::Job& job) const {
  const std::string target = native::target_name(job.build, device_);
  return native::numbers_in(database().find({job.kind, job.subject, target}).value_or(""));
}

void RemoteMeasurer::run(std::span<const Request* const> requests, const Digest& batch,
                         const Deadline& deadline) {
  // What a round of the search has left without a result is lost. Variants are asked for again.
  const native::Job round{"round", batch.then(queue_.series), build_, "the search"};
  if (const native::Numbers failed = result_of(round); !failed.empty()) {
    failed_ = std::max(failed_, failed.front());
    return;
  }
  std::vector<native::Job> jobs(requests.size());
  std::mutex turn;
  in_parallel(requests.size(), [&](size_t i) {
    if (i > 0 && deadline.passed()) return;
    jobs[i] = requests[i]->job;
    jobs[i].subject = requests[i]->subject();
    for (const Probe& probe : requests[i]->probes) {
      const Artifact plan = probe.build();
      const std::scoped_lock lock(turn);
      jobs[i].plans.push_back(folder_.add(std::get<native::Plan>(plan)));
    }
  });
  const size_t put_off =
      std::erase_if(jobs, [](const native::Job& job) { return job.plans.empty(); });
  queue_.jobs = std::move(jobs);
  if (put_off == 0 && queue_.jobs.front().kind != "ways") queue_.jobs.push_back(round);
  throw Waiting();
}

std::optional<Race> RemoteMeasurer::try_out(Candidate& candidate, Candidate* incumbent,
                                            OutputCheck& check, const TrialRules& /*rules*/) {
  std::vector sides{&candidate};
  if (incumbent != nullptr && incumbent != &candidate) sides.insert(sides.begin(), incumbent);
  if (sides.size() == 1 && candidate.error && candidate.ms_alone)
    return Race{.ms = {*candidate.ms_alone, *candidate.ms_alone}};
  const auto plan_of = [](const Candidate* side) { return std::get<native::Plan>(side->artifact); };
  native::Job job{.kind = "check", .build = build_, .label = "the model", .rules = kRemoteRace};
  std::vector<Array> inputs;
  for (const native::Plan plan = plan_of(&candidate); const native::Port& port : plan.inputs)
    inputs.push_back(check.first().feed.at(port.name));
  for (const Candidate* side : sides) job.subject = job.subject.then(digest_of(plan_of(side)));
  for (const Array& input : inputs) job.subject = job.subject.then(input.digest());
  if (const auto known = native::check_from(result_of(job), sides.size())) {
    for (const auto& [side, error, ms] : std::views::zip(sides, known->errors, known->race.ms)) {
      side->error = error;
      side->ms_alone = ms;
    }
    return known->race;
  }
  for (const Candidate* side : sides) job.plans.push_back(folder_.add(plan_of(side)));
  for (const Array& input : inputs) job.inputs.push_back(folder_.add(input));
  for (const Array& output : check.first().outputs) job.outputs.push_back(folder_.add(output));
  queue_.jobs = {std::move(job)};
  throw Waiting();
}

}  // namespace tensormend
