#pragma once

#include <span>
#include <string>

#include "cli/bench_result.h"
#include "optimizer/report/report.h"
#include "optimizer/rules/audit/audit.h"

// What `--report FILE.html` writes.

namespace tensormend::cli {

std::string to_html(const Report& report, std::string_view model);
std::string to_html(std::span<const RuleVerdict> verdicts);
std::string to_html(const BenchResult& result);

}  // namespace tensormend::cli
