#pragma once

#include <functional>
#include <map>
#include <span>

#include "base/deadline.h"
#include "cache/database.h"
#include "optimizer/measure/candidate.h"
#include "optimizer/reference/output_check.h"
#include "runtime/jobs/job.h"

namespace tensormend {

/// A small model or plan on stand-in weights. It is built only if it must be measured, and maybe in
/// another thread.
struct Probe {
  Digest digest;
  std::function<Artifact()> build;
};

/// A job of the kind "time", "race" or "ways". It has no subject and no files yet.
struct Request {
  native::Job job;
  std::string device;
  std::vector<Probe> probes;

  [[nodiscard]] Digest subject() const;
};

/// How a candidate is tried.
struct TrialRules {
  double allowed_error = 0;  ///< One with more is not raced.
  RaceRules race;
  double most_seconds = 0;
};

/// All that runs on the target's device goes through one of these. This one has no device, and so
/// has only what the database has.
class Measurer {
 public:
  explicit Measurer(Database& database) : database_(database) {}
  Measurer(const Measurer&) = delete;
  Measurer& operator=(const Measurer&) = delete;
  virtual ~Measurer() = default;

  /// The numbers of each, from the database if it has them. They are none for a job that fails, or
  /// whose turn does not come by the deadline.
  std::vector<native::Numbers> measure(std::span<const Request> requests, const Deadline& deadline);

  /// Sets the candidate's error, and races it against `incumbent`, if that is given. Against itself
  /// it is only timed. Throws OrtError if one does not load or run.
  virtual std::optional<Race> try_out(Candidate& candidate, Candidate* incumbent,
                                      OutputCheck& check, const TrialRules& rules);

  [[nodiscard]] virtual bool has_device() const { return false; }
  /// Set if a question may end the run as `Waiting`. It stands for the runs that then follow, which
  /// should ask few questions, and the same ones.
  [[nodiscard]] virtual std::optional<Digest> series() const { return std::nullopt; }
  /// False if a busy machine has disturbed a race of candidates, or more than a few jobs. What
  /// follows from such times is not to be stored.
  [[nodiscard]] bool steady() const { return steady_ && 8 * disturbed_ <= passing_.size(); }
  /// For the user.
  [[nodiscard]] virtual std::vector<std::string> notes() const { return {}; }

 protected:
  /// Calls `record` for those that it can measure. `batch` stands for all that were asked for.
  virtual void run(std::span<const Request* const> requests, const Digest& batch,
                   const Deadline& deadline);
  /// Numbers that are not `lasting` serve this run alone.
  void record(const Request& request, const native::Numbers& numbers, bool lasting);
  void mark_unsteady() { steady_ = false; }
  [[nodiscard]] Database& database() const { return database_; }

 private:
  [[nodiscard]] native::Numbers find(const Request& request) const;

  Database& database_;
  std::map<Digest, native::Numbers> passing_;
  size_t disturbed_ = 0;
  bool steady_ = true;
};

/// Another machine must answer before the run can go on.
struct Waiting : std::exception {};

}  // namespace tensormend
