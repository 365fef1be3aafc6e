// Extracts from each e-graph that is given in the JSON format of extraction-gym, and prints a
// table.

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "optimizer/extract/extract.h"

namespace tensormend {
namespace {

constexpr double kSeconds = 9;

ExtractionProblem read_problem(const std::filesystem::path& path) {
  const auto json = nlohmann::json::parse(std::ifstream(path));
  const auto& nodes = json.at("nodes");
  std::map<std::string, size_t> numbers;
  const auto number_of = [&](const std::string& eclass) {
    return numbers.try_emplace(eclass, numbers.size()).first->second;
  };
  ExtractionProblem problem;
  for (const auto& node : nodes) {
    auto& option = problem.options.emplace_back(number_of(node.at("eclass")), node.at("cost"));
    for (const std::string child : node.at("children"))
      option.children.push_back(number_of(nodes.at(child).at("eclass")));
  }
  for (const std::string root : json.at("root_eclasses")) problem.roots.push_back(number_of(root));
  return problem;
}

void print_row(const std::filesystem::path& path) {
  const ExtractionProblem problem = read_problem(path);
  const auto greedy = extract(problem, Deadline(kSeconds), Extractor::Greedy);
  const Deadline deadline(kSeconds);
  const auto best = extract(problem, deadline);
  if (!greedy || !best) throw std::runtime_error(path.string() + " has no program without a cycle");
  fmt::print("| {} | {} | {:.6f} | {:.6f} | {:.6f} | {:.1f}% | {:.1f} |\n", path.stem().string(),
             problem.options.size(), greedy->cost, best->cost, best->bound, 100 * best->gap(),
             deadline.elapsed());
}

}  // namespace
}  // namespace tensormend

int main(int argc, char** argv) try {
  fmt::print(
      "| E-graph | E-nodes | Greedy | ILP | Bound | Gap | Seconds "
      "|\n|---|--:|--:|--:|--:|--:|--:|\n");
  for (const char* path : std::span(argv, argc).subspan(1)) tensormend::print_row(path);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
