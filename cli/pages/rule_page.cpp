#include <algorithm>

#include "cli/pages/figures.h"
#include "cli/pages/pages.h"
#include "optimizer/rules/audit/report.h"

namespace tensormend::cli {
namespace {

using Kind = RuleVerdict::Kind;

/// What needs the reader's attention comes first.
constexpr std::array kOrder{Kind::Refuted, Kind::Undecided, Kind::Bounded, Kind::Proved,
                            Kind::Native};

Html article(const RuleVerdict& verdict) {
  const std::string text = to_text(verdict);
  const std::string findings = text.substr(text.find('\n') + 1);
  const std::string place = verdict.kind == Kind::Native
                                ? "in C++; each use is verified"
                                : fmt::format("{}:{}", verdict.file, verdict.line);
  const std::optional<PartialFault>& fault = verdict.partial;
  return Html(
      "<article><div><h3><span class='{0}'>{0}</span> {1} <small>{2}</small></h3>\n{3}</div>\n"
      "{4}</article>\n",
      verdict.kind, verdict.name, place,
      findings.empty() ? Html() : Html("<pre>{}</pre>", findings),
      fault ? fault_picture(fault->correction->shape, fault->wrong, {}) : Html());
}

}  // namespace

std::string to_html(std::span<const RuleVerdict> verdicts) {
  std::vector<Fact> counts;
  Html articles;
  for (const Kind kind : kOrder) {
    counts.push_back({fmt::to_string(kind),
                      fmt::to_string(std::ranges::count(verdicts, kind, &RuleVerdict::kind))});
    for (const RuleVerdict& verdict : verdicts) {
      if (verdict.kind == kind) articles += article(verdict);
    }
  }
  Html assumptions;
  for (const char* assumption : kAuditAssumptions) assumptions += Html("<li>{}</li>\n", assumption);

  Html body = headline(counts);
  body += section("Rules", articles);
  body += section("Assumed", Html("<ul>\n{}</ul>\n", assumptions));
  return page("Verdicts on rules", body);
}

}  // namespace tensormend::cli
