#include "runtime/jobs/folder.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/mapped_file.h"
#include "base/npy.h"
#include "runtime/plan/file.h"

namespace tensormend {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Digest, high, low)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RaceRules, min_rounds, seconds, warm_each_round, hopeless_below,
                                   settled_above)

}  // namespace tensormend

namespace tensormend::native {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Device, name, architecture, cores, description)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, kind, subject, build, label, plans, weights, rules, entries,
                                   inputs, outputs, time_limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobList, target, series, jobs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobResult, kind, subject, build, numbers, failure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobResults, series, device, results)

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr const char* kJobsFile = "jobs.json";
constexpr const char* kResultsFile = "results.json";

template <class Contents>
std::optional<Contents> read_json(const fs::path& path) try {
  if (std::error_code ignored; !exists(path, ignored)) return std::nullopt;
  const Json json = Json::parse(MappedFile::open(path).text());
  if (const int version = json.at("version"); version > kJobsVersion) {
    throw InputError("{} has version {}, and this release reads up to version {}; upgrade it",
                     path.string(), version, kJobsVersion);
  }
  return json.get<Contents>();
} catch (const Json::exception& error) {
  throw InputError(
      "{} is damaged, or is not Tensormend's; move it away, and this round starts again ({})",
      path.string(), error.what());
}

void write_json(const fs::path& path, Json json) {
  json["version"] = kJobsVersion;
  OutputFile file(path);
  file.write(json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
  file.commit();
}

bool is_intact(const fs::path& plan) try {
  read_plan(plan);
  return true;
} catch (const InputError&) {
  return false;
}

std::set<std::string> files_of(const JobList& list) {
  std::set<std::string> names;
  for (const Job& job : list.jobs) {
    for (const std::string& name : chain(job.plans, job.inputs, job.outputs)) names.insert(name);
  }
  return names;
}

}  // namespace

fs::path JobFolder::file(const std::string& name) const {
  if (name.empty() || fs::path(name).filename() != name) {
    throw InputError("a job names {:?}, which is no file of its folder", name);
  }
  return path_ / name;
}

std::string JobFolder::add(const Plan& plan) const {
  std::string name = digest_of(plan).hex() + ".plan";
  if (is_intact(file(name))) return name;
  OutputFile output(file(name));
  write_plan(plan, output);
  return name;
}

std::string JobFolder::add(const Array& array) const {
  std::string name = array.digest().hex() + ".npy";
  OutputFile output(file(name));
  output.write(npy_header(array));
  output.write(array.bytes);
  output.commit();
  return name;
}

Plan JobFolder::plan(const std::string& name) const { return read_plan(file(name)); }

Array JobFolder::array(const std::string& name) const {
  Array array = parse_npy(MappedFile::open(file(name)).text(), name);
  if (!name.starts_with(array.digest().hex()))
    throw InputError("{} is damaged", file(name).string());
  return array;
}

std::optional<JobList> JobFolder::jobs() const { return read_json<JobList>(file(kJobsFile)); }

void JobFolder::write(const JobList& list) const {
  const std::set<std::string> before = files_of(jobs().value_or(JobList()));
  write_json(file(kJobsFile), list);
  const std::set<std::string> wanted = files_of(list);
  for (std::error_code ignored; const std::string& name : before) {
    if (!wanted.contains(name)) fs::remove(file(name), ignored);
  }
}

std::optional<JobResults> JobFolder::results() const {
  return read_json<JobResults>(file(kResultsFile));
}

void JobFolder::write(const JobResults& results) const { write_json(file(kResultsFile), results); }

std::string to_text(const Device& device) { return Json(device).dump(); }

std::optional<Device> device_in(const std::string& text) try {
  return Json::parse(text).get<Device>();
} catch (const Json::exception&) {
  return std::nullopt;
}

}  // namespace tensormend::native
