#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/digest.h"

struct sqlite3;

namespace tensormend {

/// Results that are slow to find again, in one SQLite file that processes can share.
///
/// It only saves time, so it never stops a run: a damaged file is set aside, and one that cannot be
/// used is replaced by a database in memory. Both give a warning.
class Database {
 public:
  /// The version of the file's format, kept as SQLite's `user_version`.
  static constexpr int kVersion = 1;

  struct Key {
    std::string_view kind;    ///< docs/formats.md lists them.
    Digest subject;           ///< The programs.
    std::string_view target;  ///< Runtime, version, hardware and threads. Empty for a proof.
  };
  using Warn = std::function<void(const std::string&)>;
  /// Makes one value of the two that two databases have for a key.
  using Join = std::function<std::string(const std::string& own, const std::string& other)>;

  /// In memory only.
  Database();
  /// `measurements.sqlite` in `folder`, both made if need be.
  Database(const std::filesystem::path& folder, Warn warn);

  /// `tensormend` in the user's cache folder.
  static std::filesystem::path default_folder();

  /// Several threads may call these two at once.
  std::optional<std::string> find(const Key& key);
  void store(const Key& key, std::string_view value);
  /// Commits what `work` stores at once, which is far faster than one by one.
  void in_one_transaction(const std::function<void()>& work);

  // These are for people who look after the file, so they throw if they cannot do their work.

  /// Empty if it is in memory only.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// How many records there are of each target and kind.
  std::map<std::string, std::map<std::string, int64_t>> census();
  /// Takes the records of another database, and returns how many are new or have changed. That one
  /// is given by its file or its folder, and is only read. A record that both have stays as it is
  /// here, unless its kind is in `joins`.
  int64_t merge(std::filesystem::path other, const std::map<std::string, Join>& joins = {});
  void clear();

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
  };

  void open(const std::string& name);
  void recover(int code, const std::string& cause);

  std::filesystem::path path_;
  Warn warn_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::unique_ptr<std::mutex> turn_ = std::make_unique<std::mutex>();
};

}  // namespace tensormend
