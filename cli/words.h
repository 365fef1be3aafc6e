#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "optimizer/skip/skip_work.h"

// Figures as the summaries and the pages give them.

namespace tensormend::cli {

inline std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

inline std::string milliseconds(double ms) { return fmt::format("{:.{}f} ms", ms, ms < 1 ? 3 : 2); }

inline std::string percent(double fraction) { return fmt::format("{:.3g}%", 100 * fraction); }

inline std::string work_skipped_by(const Rewrite& rewrite) {
  const std::string_view where = rewrite.name == kPaddedTokens   ? " for each padded token"
                                 : rewrite.name == kMaskedBlocks ? " for each masked block"
                                                                 : "";
  return fmt::format("{} of the multiplications are left out{}", percent(rewrite.work_skipped),
                     where);
}

inline std::string file_size(size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e3) return fmt::format("{} B", bytes);
  return size < 1e6 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{:.1f} MB", size / 1e6);
}

}  // namespace tensormend::cli
