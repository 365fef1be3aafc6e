#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "optimizer/rules/text_rule.h"

// A mistake throws InputError, which names the file, the line and the column.

namespace tensormend {

/// The newest version of the rule language that `parse_rules` reads.
inline constexpr int kRulesVersion = 1;

std::vector<TextRule> parse_rules(std::string_view text, std::string_view file = "<text>");

/// Tensat's format, in which `lines_per_rule` lines make one rule and share their variables.
std::vector<TextRule> parse_tensat(std::string_view text, size_t lines_per_rule,
                                   std::string_view file = "<text>");

enum class RuleFormat : uint8_t { Tensormend, Tensat, TensatMulti };

/// At least one rule.
std::vector<TextRule> read_rules(const std::filesystem::path& path,
                                 RuleFormat format = RuleFormat::Tensormend);

}  // namespace tensormend
