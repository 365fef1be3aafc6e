#include "cache/database.h"

#include <sqlite3.h>

#include <cstdlib>
#include <initializer_list>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"

namespace tensormend {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFileName = "measurements.sqlite";
constexpr int kBusyTimeoutMs = 10'000;

struct SqlError : std::runtime_error {
  SqlError(int error_code, const std::string& message) : runtime_error(message), code(error_code) {}
  int code;
};

using Row = std::vector<std::string>;

/// Runs one statement.
void for_each_row(sqlite3* connection, const std::string& sql,
                  std::initializer_list<std::string_view> parameters,
                  const std::function<void(Row)>& visit) {
  const auto check = [&](int code) {
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return code;
    throw SqlError(code, sqlite3_errmsg(connection));
  };
  sqlite3_stmt* prepared = nullptr;
  check(sqlite3_prepare_v2(connection, sql.c_str(), -1, &prepared, nullptr));
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement(prepared,
                                                                             sqlite3_finalize);
  int place = 0;
  for (const std::string_view text : parameters) {
    const char* start = text.empty() ? "" : text.data();
    const auto size = static_cast<int>(text.size());
    check(text.contains('\0') ? sqlite3_bind_blob(prepared, ++place, start, size, SQLITE_STATIC)
                              : sqlite3_bind_text(prepared, ++place, start, size, SQLITE_STATIC));
  }
  while (check(sqlite3_step(prepared)) == SQLITE_ROW) {
    Row row;
    for (int column = 0; column < sqlite3_column_count(prepared); ++column) {
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(prepared, column));
      row.emplace_back(bytes == nullptr ? "" : bytes, sqlite3_column_bytes(prepared, column));
    }
    visit(std::move(row));
  }
}

/// The first column of the statement's row, if it has one.
std::optional<std::string> query(sqlite3* connection, const std::string& sql,
                                 std::initializer_list<std::string_view> parameters = {}) {
  std::optional<std::string> found;
  for_each_row(connection, sql, parameters, [&](Row row) { found = std::move(row.front()); });
  return found;
}

constexpr const char* kFind =
    "SELECT value FROM results WHERE kind = ? AND subject = ? AND target = ?";
constexpr const char* kStore = "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)";

int version_of(sqlite3* connection) {
  const int version = std::stoi(query(connection, "PRAGMA user_version").value_or("0"));
  if (version > Database::kVersion)
    throw SqlError(SQLITE_ERROR, "a later release of Tensormend wrote it");
  return version;
}

}  // namespace

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }

Database::Database() { open(":memory:"); }

Database::Database(const fs::path& folder, Warn warn)
    : path_(folder / kFileName), warn_(std::move(warn)) {
  try {
    std::error_code error;
    if (fs::create_directories(folder, error); error) {
      throw SqlError(SQLITE_CANTOPEN, error.message());
    }
    open(path_);
  } catch (const SqlError& error) {
    recover(error.code, error.what());
  }
}

fs::path Database::default_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value == nullptr ? "" : value);
  };
  const fs::path cache = variable("XDG_CACHE_HOME");
  return (cache.is_absolute() ? cache : variable("HOME") / ".cache") / "tensormend";
}

void Database::open(const std::string& name) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open(name.c_str(), &connection);
  connection_.reset(connection);
  if (code != SQLITE_OK) throw SqlError(code, sqlite3_errstr(code));
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  if (version_of(connection) == kVersion) return;
  query(connection, "BEGIN IMMEDIATE");
  query(connection,
        "CREATE TABLE IF NOT EXISTS results (kind TEXT, subject TEXT, target TEXT, "
        "value TEXT NOT NULL, PRIMARY KEY (kind, subject, target)) WITHOUT ROWID");
  query(connection, fmt::format("PRAGMA user_version = {}", kVersion));
  query(connection, "COMMIT");
}

void Database::recover(int code, const std::string& cause) {
  connection_.reset();
  if (path_.empty()) throw SystemError("the database in memory failed: {}", cause);
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    fs::path aside = path_.string() + ".damaged";
    for (int n = 2; fs::exists(aside); ++n) aside = fmt::format("{}.damaged{}", path_.string(), n);
    std::error_code error;
    if (fs::rename(path_, aside, error); !error) {
      warn_(fmt::format("the database is damaged ({}), and is set aside as {}", cause,
                        aside.string()));
      try {
        return open(path_);
      } catch (const SqlError& again) {
        return recover(SQLITE_CANTOPEN, again.what());
      }
    }
  }
  warn_(fmt::format("cannot use {} ({}), so measurements are not kept", path_.string(), cause));
  path_.clear();
  open(":memory:");
}

std::optional<std::string> Database::find(const Key& key) {
  const std::scoped_lock lock(*turn_);
  try {
    return query(connection_.get(), kFind, {key.kind, key.subject.hex(), key.target});
  } catch (const SqlError& error) {
    recover(error.code, error.what());
    return std::nullopt;
  }
}

void Database::store(const Key& key, std::string_view value) {
  const std::scoped_lock lock(*turn_);
  try {
    query(connection_.get(), kStore, {key.kind, key.subject.hex(), key.target, value});
  } catch (const SqlError& error) {
    recover(error.code, error.what());
  }
}

void Database::in_one_transaction(const std::function<void()>& work) {
  const auto attempt = [&](const char* sql) {
    try {
      query(connection_.get(), sql);
    } catch (const SqlError& error) {
      recover(error.code, error.what());
    }
  };
  attempt("BEGIN IMMEDIATE");
  work();
  if (sqlite3_get_autocommit(connection_.get()) == 0) attempt("COMMIT");
}

std::map<std::string, std::map<std::string, int64_t>> Database::census() try {
  std::map<std::string, std::map<std::string, int64_t>> counts;
  for_each_row(connection_.get(),
               "SELECT target, kind, count(*) FROM results GROUP BY target, kind", {},
               [&](const Row& row) { counts[row[0]][row[1]] = std::stoll(row[2]); });
  return counts;
} catch (const SqlError& error) {
  throw SystemError("cannot read {}: {}", path_.string(), error.what());
}

int64_t Database::merge(fs::path other, const std::map<std::string, Join>& joins) try {
  if (std::error_code ignored; is_directory(other, ignored)) other /= kFileName;
  if (std::error_code ignored; equivalent(other, path_, ignored)) return 0;
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(absolute(other).c_str(), &opened, SQLITE_OPEN_READONLY, nullptr);
  const std::unique_ptr<sqlite3, Close> source(opened);
  if (code != SQLITE_OK) throw SqlError(code, sqlite3_errstr(code));
  sqlite3_busy_timeout(opened, kBusyTimeoutMs);
  version_of(opened);
  std::vector<Row> rows;
  for_each_row(opened, "SELECT kind, subject, target, value FROM results", {},
               [&](Row row) { rows.push_back(std::move(row)); });
  const int64_t before = sqlite3_total_changes64(connection_.get());
  in_one_transaction([&] {
    for (const Row& row : rows) {
      const auto& [kind, subject, target, value] = std::tie(row[0], row[1], row[2], row[3]);
      const auto own = query(connection_.get(), kFind, {kind, subject, target});
      if (own && (own == value || !joins.contains(kind))) continue;
      const std::string joined = own ? joins.at(kind)(*own, value) : value;
      if (joined != own) query(connection_.get(), kStore, {kind, subject, target, joined});
    }
  });
  return sqlite3_total_changes64(connection_.get()) - before;
} catch (const SqlError& error) {
  throw InputError("cannot merge {}: {}", other.string(), error.what());
}

void Database::clear() try {
  query(connection_.get(), "DELETE FROM results");
  query(connection_.get(), "VACUUM");
} catch (const SqlError& error) {
  throw SystemError("cannot clear {}: {}", path_.string(), error.what());
}

}  // namespace tensormend
