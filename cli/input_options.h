#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "optimizer/options.h"

namespace tensormend::cli {

/// Sorts the values of --input-shape and --input into sizes, in the order of the command line.
///
/// A value starts the next size if it names an input of the present one again, or is its second
/// .npz. An input's shape and data of that shape do not count as naming it twice.
class SizeOptions {
 public:
  /// `NAME:1,3,224,224`. The name may have colons of its own. Throws InputError if it is malformed.
  void add_shape(const std::string& text);
  /// As `read_input`. Returns the file.
  std::filesystem::path add_data(const std::string& text);

  void copy_to(Options& options) const;
  /// Throws InputError if there are several.
  void require_one(std::string_view command) const;

 private:
  void start_next(std::string_view option, std::string_view text);

  std::vector<Sizes> sizes_{1};
  bool has_feed_ = false;        // the last size
  std::string start_of_second_;  // the option, as it was given
};

}  // namespace tensormend::cli
