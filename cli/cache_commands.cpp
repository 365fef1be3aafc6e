#include "cli/commands.h"
#include "cli/json_line.h"
#include "compiler/tuner/records.h"
#include "optimizer/measure/remote_measurer.h"

namespace tensormend::cli {
namespace {

/// Elsewhere a database that cannot be kept is a warning. Here it is the whole point.
Database kept_database(const Arguments& arguments, Console& console) {
  Database database = open_database(arguments, console);
  if (database.path().empty()) throw SystemError("the database cannot be used");
  return database;
}

std::filesystem::path cache_folder(const Arguments& arguments) {
  return arguments.cache.empty() ? Database::default_folder() : arguments.cache;
}

}  // namespace

Database open_database(const Arguments& arguments, Console& console) {
  return {cache_folder(arguments),
          [&console](const std::string& message) { console.warn(message); }};
}

Exit run_cache_info(const Arguments& arguments) {
  if (std::error_code ignored; !arguments.cache.empty() && !exists(arguments.cache, ignored)) {
    throw InputError("there is no {}", arguments.cache.string());
  }
  Console console(true, false);
  Database database = kept_database(arguments, console);
  if (arguments.json) {
    fmt::print("{}", json_line({{"version", 1},
                                {"file", database.path().string()},
                                {"records", database.census()}}));
    return Exit::Done;
  }
  fmt::print("{}: {} bytes\n", database.path().string(), file_size(database.path()));
  for (const auto& [target, kinds] : database.census()) {
    fmt::print("{}\n", target.empty() ? "Any target" : target);
    for (const auto& [kind, count] : kinds) fmt::print("{:>9} {}\n", count, kind);
  }
  return Exit::Done;
}

Exit run_cache_merge(const Arguments& arguments) {
  Console console(true, false);
  Database database = kept_database(arguments, console);
  for (const std::filesystem::path& source : arguments.merged) {
    const native::JobFolder folder(source);
    if (const std::optional<native::JobResults> results = folder.results()) {
      fmt::print("{}: {} results from {}\n", source.string(), merge_results(*results, database),
                 results->device.name);
    } else if (folder.jobs()) {
      throw InputError(
          "{0} has no results yet; run `tensormend-run measure {0}` on the target machine",
          source.string());
    } else {
      const int64_t count =
          database.merge(source, {{native::tuner::kHistoryKind, native::tuner::join_histories}});
      fmt::print("{}: {} new records\n", source.string(), count);
    }
    if (database.path().empty()) throw SystemError("the records could not be kept");
  }
  return Exit::Done;
}

Exit run_cache_clear(const Arguments& arguments) {
  std::string trouble;  // That a damaged file is set aside is no news here, since it goes too.
  Database database(cache_folder(arguments), [&](const std::string& text) { trouble = text; });
  const std::filesystem::path file = database.path();
  if (file.empty()) throw SystemError("the database cannot be used: {}", trouble);
  try {
    database.clear();
  } catch (const SystemError&) {
    std::filesystem::remove(file);  // SQLite must read a table to empty it.
  }
  const std::string set_aside = file.filename().string() + ".damaged";
  for (const auto& entry : std::filesystem::directory_iterator(file.parent_path())) {
    if (entry.path().filename().string().starts_with(set_aside)) std::filesystem::remove(entry);
  }
  return Exit::Done;
}

}  // namespace tensormend::cli
