#include "optimizer/rules/audit/report.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

#include "mltp/print.h"

namespace tensormend {
namespace {

using Json = nlohmann::ordered_json;
using Kind = RuleVerdict::Kind;

constexpr std::array kKinds{Kind::Proved, Kind::Bounded, Kind::Refuted, Kind::Undecided,
                            Kind::Native};

Json json_of(const Instance& instance) {
  Json json{{"shapes", Json::object()}, {"parameters", instance.parameters()}};
  for (const Tensor& variable : instance.variables) {
    json["shapes"][variable->variable()->name] = variable->shape;
  }
  return json;
}

Json json_of(const Counterexample& example) {
  const Instance& instance = example.instance;
  const auto if_values = [&](const auto& value) {
    return example.in_shape() ? Json() : Json(value);
  };
  Json json = json_of(instance);
  json.update({{"values", example.elements},
               {"result", example.result},
               {"left_shape", instance.left[example.result]->shape},
               {"right_shape", instance.right[example.result]->shape},
               {"position", if_values(example.position)},
               {"left", if_values(example.results[0])},
               {"right", if_values(example.results[1])},
               {"left_program", to_text(instance.left[example.result])},
               {"right_program", to_text(instance.right[example.result])}});
  return json;
}

Json json_of(const PartialFault& fault) {
  Json json = json_of(fault.instance);
  json.update({{"result", fault.result},
               {"boxes", Json::array()},
               {"share", fault.share},
               {"left_program", to_text(fault.instance.left[fault.result])},
               {"correction", to_text(fault.correction)}});
  for (const Box& box : fault.wrong) json["boxes"].push_back(fmt::format("{}", box));
  return json;
}

Json json_of(const RuleVerdict& verdict) {
  const auto unless_empty = [](const std::string& text) {
    return text.empty() ? Json() : Json(text);
  };
  return {{"name", verdict.name},
          {"file", unless_empty(verdict.file)},
          {"line", verdict.kind == Kind::Native ? Json() : Json(verdict.line)},
          {"verdict", format_as(verdict.kind)},
          {"reason", unless_empty(verdict.reason)},
          {"covered", verdict.covered},
          {"cases", verdict.cases},
          {"bound", verdict.kind == Kind::Bounded ? Json(verdict.bound) : Json()},
          {"counterexample", verdict.counterexample ? json_of(*verdict.counterexample) : Json()},
          {"partial", verdict.partial ? json_of(*verdict.partial) : Json()},
          {"guard", unless_empty(verdict.guard)},
          {"seconds", verdict.seconds}};
}

std::string shapes_text(const Instance& instance) {
  std::vector<std::string> items;
  for (const Tensor& variable : instance.variables) {
    items.push_back(fmt::format("{}{}", variable->variable()->name, variable->shape));
  }
  for (const auto& [name, value] : instance.parameters())
    items.push_back(fmt::format("{}={}", name, value));
  return fmt::to_string(fmt::join(items, ", "));
}

std::string text_of(const Counterexample& example) {
  constexpr size_t kShown = 36;
  const auto& [instance, result, elements, position, results] = example;
  std::string text = fmt::format("  With {}:\n", shapes_text(instance));
  const std::string which =
      instance.left.size() > 1 ? fmt::format(" of result {}", result + 1) : "";
  if (example.in_shape()) {
    return text + fmt::format("    the shape{} is {} on the left and {} on the right\n", which,
                              instance.left[result]->shape, instance.right[result]->shape);
  }
  for (const auto& [name, values] : elements) {
    text +=
        fmt::format("    {} = [{}{}]\n", name, fmt::join(values | std::views::take(kShown), ", "),
                    values.size() > kShown ? ", ..." : "");
  }
  return text + fmt::format("    at {}{} the left gives {} and the right {}\n", position, which,
                            results[0], results[1]);
}

std::string text_of(const PartialFault& fault) {
  constexpr size_t kShown = 8;
  std::string text =
      fmt::format("  With {} it is wrong on {:.3g}% of the output {} only:\n",
                  shapes_text(fault.instance), 100 * fault.share, fault.correction->shape);
  for (const Box& box : fault.wrong | std::views::take(kShown)) {
    text += fmt::format("    {}\n", box);
  }
  if (fault.wrong.size() > kShown)
    text += fmt::format("    and {} more\n", fault.wrong.size() - kShown);
  text += "  Corrected, the right side is then:\n";
  const std::string program = to_text(fault.correction);
  for (const auto line : std::views::split(program, '\n')) {
    if (!line.empty()) text += fmt::format("    {}\n", std::string_view(line));
  }
  return text;
}

std::string coverage_text(const RuleVerdict& verdict) {
  std::vector<std::string> items;
  for (const auto& [name, values] : verdict.covered) {
    items.push_back(fmt::format("{} {}", name, fmt::join(values, " ")));
  }
  return items.empty() ? "" : fmt::format("  Covers {}\n", fmt::join(items, "; "));
}

}  // namespace

std::string to_json(std::span<const RuleVerdict> verdicts) {
  Json json{{"version", kAuditVersion}, {"assumptions", kAuditAssumptions}};
  for (const Kind kind : kKinds) {
    json["counts"][format_as(kind)] = std::ranges::count(verdicts, kind, &RuleVerdict::kind);
  }
  json["rules"] = Json::array();
  for (const RuleVerdict& verdict : verdicts) json["rules"].push_back(json_of(verdict));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string to_text(const RuleVerdict& verdict) {
  std::string text = fmt::format("{:<9} {}", verdict.kind, verdict.name);
  if (verdict.kind == Kind::Native) return text + " (in C++; each use is verified)\n";
  text += fmt::format(" ({}:{})\n", verdict.file, verdict.line);
  if (verdict.kind == Kind::Undecided) return text + fmt::format("  Because {}.\n", verdict.reason);
  if (!verdict.counterexample) text += coverage_text(verdict);
  if (verdict.kind == Kind::Bounded) {
    text += fmt::format(
        "  No proof; random data shows no difference at any extents up to {} ({} instances).\n",
        verdict.bound, verdict.instances);
  }
  if (verdict.counterexample) text += text_of(*verdict.counterexample);
  if (!verdict.guard.empty()) text += fmt::format("  It is proved with: if {}\n", verdict.guard);
  return verdict.partial ? text + text_of(*verdict.partial) : text;
}

std::string to_text(std::span<const RuleVerdict> verdicts) {
  std::string text;
  for (const RuleVerdict& verdict : verdicts) text += to_text(verdict);
  std::vector<std::string> counts;
  for (const Kind kind : kKinds) {
    const auto count = std::ranges::count(verdicts, kind, &RuleVerdict::kind);
    if (count > 0) counts.push_back(fmt::format("{} {}", count, kind));
  }
  return text + fmt::format("\nAssumed:\n  {}\n\n{}\n", fmt::join(kAuditAssumptions, "\n  "),
                            fmt::join(counts, ", "));
}

}  // namespace tensormend
