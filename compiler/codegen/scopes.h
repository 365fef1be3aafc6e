#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/nest.h"

namespace tensormend::native {

/// The open blocks of a function in C or a language like it, as it is printed.
///
/// It names each distinct definition once, and puts those of indices into the outermost block that
/// has their variables. A compiler would not hoist all of these: an unrolled tile has too many.
class Scopes {
 public:
  explicit Scopes(std::string_view index_type) : index_type_(index_type) {}

  /// Starts a loop within the innermost block.
  void open(const Loop& loop);
  void close();
  /// The outermost block, once all others are closed.
  [[nodiscard]] const std::string& text() const { return blocks_.front().text; }

  /// That of the innermost block. The outermost has 0, as have the variables that it did not open.
  [[nodiscard]] size_t depth() const { return blocks_.size() - 1; }
  /// The innermost block that opens one of the variables, given as `Index::variables` does.
  [[nodiscard]] size_t depth_of(uint64_t variables) const;

  void add(std::string_view statement);
  /// A name for `value`, whose operands are known at `depth`.
  std::string define(size_t depth, std::string_view type, const std::string& value);
  /// A variable of the innermost block, which is never shared.
  std::string declare(std::string_view type, std::string_view initial);
  /// The innermost block's name for `key`, to be set by the caller if it is empty.
  std::string& remembered(const std::string& key) { return blocks_.back().names[key]; }

  /// Expressions of the index type and of type int.
  std::string index(const Index& value);
  std::string condition(const Mask& mask);
  /// Whether 32 bits hold all indices so far, and each step of computing them.
  [[nodiscard]] bool narrow() const { return narrow_; }

 private:
  struct Block {
    uint64_t variable = 0;  // its bit
    std::string text;
    std::map<std::string, std::string> names;
  };

  std::string atom(const Index::Atom& value);
  void add_to(size_t depth, std::string_view statement);

  std::string_view index_type_;
  bool narrow_ = true;
  std::vector<Block> blocks_{1};
  size_t names_ = 0;
};

/// A bit for each variable of the conditions.
uint64_t variables_in(const Mask& mask);

}  // namespace tensormend::native
