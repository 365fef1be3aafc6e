#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "cache/code_digest.h"
#include "cache/database.h"
#include "cache/seal.h"

namespace tensormend {

/// The database's records of one kind and target, as values of a type that converts to JSON. Those
/// that are damaged, or that other code wrote, are not found.
template <class Value>
struct Table {
  [[nodiscard]] std::optional<Value> find(const Digest& subject) const {
    const std::string bytes = unsealed(database.find(key_of(subject)).value_or(""));
    if (bytes.empty()) return std::nullopt;
    return nlohmann::json::from_msgpack(bytes).template get<Value>();
  }

  void store(const Digest& subject, const Value& value) const {
    std::string bytes;  // Not JSON's text, since names in a model need not be valid UTF-8.
    nlohmann::json::to_msgpack(value, bytes);
    database.store(key_of(subject), sealed(bytes));
  }

  [[nodiscard]] Database::Key key_of(const Digest& subject) const {
    return {kind, subject.then(code_digest()), target};
  }

  Database& database;
  std::string_view kind;
  std::string target;
};

}  // namespace tensormend
