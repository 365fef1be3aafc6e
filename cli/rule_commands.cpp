#include <algorithm>

#include "cli/commands.h"
#include "cli/common/outputs.h"
#include "cli/console.h"
#include "cli/pages/pages.h"
#include "cli/report_files.h"
#include "optimizer/rules/audit/report.h"
#include "optimizer/rules/rules.h"
#include "optimizer/skippable_names.h"

namespace tensormend::cli {
namespace {

using Kind = RuleVerdict::Kind;

std::vector<TextRule> read_all(const Arguments& arguments) {
  std::vector<TextRule> rules;
  for (const std::filesystem::path& file : arguments.rule_files) {
    rules = chain(std::move(rules), read_rules(file, arguments.rule_format));
  }
  return rules;
}

Exit status_for(std::span<const RuleVerdict> verdicts) {
  if (std::ranges::contains(verdicts, Kind::Refuted, &RuleVerdict::kind)) return Exit::CheckFailed;
  return std::ranges::contains(verdicts, Kind::Undecided, &RuleVerdict::kind) ? Exit::Undecided
                                                                              : Exit::Done;
}

}  // namespace

Exit run_verify_rules(const Arguments& arguments) {
  const bool builtin = arguments.rule_files.empty();
  if (builtin && arguments.rule_format != RuleFormat::Tensormend) {
    throw InputError("--format needs a file to read");
  }
  const std::vector<TextRule> rules = builtin ? builtin_rules() : read_all(arguments);
  require_distinct(arguments.rule_files, arguments.reports);
  ReportFiles report_files(arguments.reports);

  std::vector<RuleVerdict> verdicts =
      audit(rules, {.seconds = arguments.seconds_per_rule, .threads = arguments.runtime.threads});
  for (const std::string& name : builtin ? native_rule_names() : std::vector<std::string>()) {
    verdicts.push_back({.name = name, .kind = Kind::Native});
  }
  report_files.write(to_json(verdicts), to_html(verdicts));
  if (arguments.json) {
    fmt::print("{}", to_json(verdicts));
  } else if (!arguments.quiet) {
    fmt::print("{}", to_text(verdicts));
  }
  return status_for(verdicts);
}

Exit add_user_rules(Arguments& arguments) {
  if (arguments.rule_files.empty()) return Exit::Done;
  const Deadline clock(arguments.options.time_limit);
  std::vector<TextRule> rules = read_all(arguments);
  std::vector<std::string> taken = skippable_names();
  for (const TextRule& rule : rules) {
    if (std::ranges::contains(taken, rule.name)) {
      throw InputError("{}:{}:1: the name {} is taken", rule.file, rule.line, rule.name);
    }
    taken.push_back(rule.name);
    arguments.options.rules.push_back(std::make_shared<const TextRule>(rule));
  }
  std::erase_if(rules, [&](const TextRule& rule) { return arguments.options.skips(rule.name); });

  std::vector<RuleVerdict> failures;
  for (const TextRule& rule : rules) {
    const double seconds = std::min(arguments.seconds_per_rule, clock.remaining());
    RuleVerdict verdict = audit(rule, {.seconds = seconds, .explain = false});
    const auto is_pointwise = [](const Pattern& pattern) {
      return std::holds_alternative<Pointwise>(pattern.op);
    };
    if (verdict.kind == Kind::Bounded && std::ranges::any_of(rule.patterns, is_pointwise)) {
      Console(arguments.quiet, arguments.verbose)
          .warn(fmt::format("{}:{}: the rule {} is only bounded and not linear, so it is used only "
                            "where Z3 proves a match",
                            rule.file, rule.line, rule.name));
    }
    if (verdict.kind == Kind::Proved || verdict.kind == Kind::Bounded) continue;
    print_error(fmt::format("{}:{}: the rule {} is {}{}; verify-rules tells more", rule.file,
                            rule.line, rule.name, verdict.kind,
                            verdict.reason.empty() ? "" : ", because " + verdict.reason));
    failures.push_back(std::move(verdict));
  }
  arguments.options.time_limit = clock.remaining();
  return status_for(failures);
}

}  // namespace tensormend::cli
