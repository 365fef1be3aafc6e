#pragma once

#include "optimizer/measure/measurer.h"
#include "runtime/jobs/folder.h"

namespace tensormend {

/// Takes a folder's results into the database, under the name of the device that gave them. Returns
/// their number.
size_t merge_results(const native::JobResults& results, Database& database);

/// Measures plans on another machine, through a folder that is its job queue. For what the database
/// lacks it writes a round of jobs, and throws `Waiting`.
class RemoteMeasurer : public Measurer {
 public:
  /// Makes the folder if need be, and merges any results in it.
  RemoteMeasurer(const std::filesystem::path& folder, const std::string& target,
                 Database& database);

  /// The one that last measured the folder's jobs.
  [[nodiscard]] std::optional<native::Device> device() const;
  /// What whole plans are built by and for. See `Request`.
  void aim_at(std::string build, std::string device);
  /// Puts this run's jobs, which may be none, in the place of the last round's. Returns how many.
  [[nodiscard]] size_t send() const;

  /// It checks on the first sample alone.
  std::optional<Race> try_out(Candidate& candidate, Candidate* incumbent, OutputCheck& check,
                              const TrialRules& rules) override;
  [[nodiscard]] bool has_device() const override { return true; }
  [[nodiscard]] std::optional<Digest> series() const override { return queue_.series; }
  [[nodiscard]] std::vector<std::string> notes() const override;

 private:
  void run(std::span<const Request* const> requests, const Digest& batch,
           const Deadline& deadline) override;
  [[nodiscard]] native::Numbers result_of(const native::Job& job) const;

  native::JobFolder folder_;
  native::JobList queue_;
  std::string build_;
  std::string device_;
  double failed_ = 0;
};

}  // namespace tensormend
