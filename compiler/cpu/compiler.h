#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/scratch_folder.h"
#include "cache/database.h"
#include "compiler/ir/nest.h"
#include "runtime/cpu/isa.h"

namespace tensormend::native::cpu {

/// The machine's C compiler, with the object code of each kernel kept in the database.
class Compiler {
 public:
  struct Settings {
    /// GCC or Clang. Empty for the one that Tensormend was built with, or else one on the PATH.
    std::filesystem::path program;
    const Isa* isa = &best_isa();
    std::vector<std::string> flags;     ///< After the usual ones.
    std::function<bool()> out_of_time;  ///< See `objects_of`.
  };

  /// Throws SystemError, with what to install, unless the compiler can build a kernel.
  Compiler(Settings settings, Database& database);

  [[nodiscard]] const Isa& isa() const { return *settings_.isa; }
  /// The first line of its `--version`.
  [[nodiscard]] const std::string& version() const { return version_; }

  /// The object code of kernels, given by their symbols. It uses all cores.
  std::vector<std::string> compile(const std::map<std::string, Kernel>& kernels);
  /// The same as one shared library. No kernels give no bytes.
  std::string link(const std::map<std::string, Kernel>& kernels);

  /// A kernel library, of such object code and the C text of its tables. See runtime/host/.
  [[nodiscard]] std::string link_with_host(std::span<const std::string> objects,
                                           std::span<const std::string> tables) const;

 private:
  [[nodiscard]] std::string shared_library(std::span<const std::string> objects,
                                           const ScratchFolder& folder,
                                           const std::vector<std::string>& more) const;
  [[nodiscard]] std::vector<std::string> command(const std::vector<std::string>& arguments) const;

  Settings settings_;
  Database& database_;
  std::string version_;
};

}  // namespace tensormend::native::cpu
