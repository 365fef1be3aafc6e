#include "mltp/print.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <unordered_set>

namespace tensormend {
namespace {

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result + '"';
}

std::string name_text(const std::string& name) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  const bool plain = !name.empty() && std::isalpha(static_cast<unsigned char>(name[0])) != 0 &&
                     std::ranges::all_of(name, in_word) && name != "return" && name != "mltp";
  return plain ? name : in_quotes(name);
}

std::string attribute_text(const Mask& mask) {
  return fmt::format("[{} >= 0]", fmt::join(mask.conditions(), " >= 0, "));
}
std::string attribute_text(const std::string& text) { return in_quotes(text); }
std::string attribute_text(const std::optional<float>& value) {
  return value ? fmt::to_string(*value) : "";
}
std::string attribute_text(const auto& value) { return fmt::format("{}", value); }

/// The attributes that differ from those of an operator for which none was given.
template <class T>
void append_attributes(const T& op, const Node& node, std::vector<std::string>& arguments) {
  T blank;
  if constexpr (requires { blank.fill_defaults({}); }) blank.fill_defaults({&node.extents, 1});
  if constexpr (requires { op.attributes([](auto...) {}); }) {
    std::vector<std::string> defaults;
    blank.attributes([&](auto, const auto& value) { defaults.push_back(attribute_text(value)); });
    size_t next = 0;
    op.attributes([&](std::string_view name, const auto& value) {
      const std::string text = attribute_text(value);
      if (text != defaults[next++]) arguments.push_back(fmt::format("{}={}", name, text));
    });
  }
}

}  // namespace

std::string_view name_of(const Op& op) {
  return std::visit([]<class T>(const T&) { return T::kName; }, op);
}

std::string operator_text(const Node& node, std::span<const std::string> operand_names) {
  std::vector<std::string> arguments(operand_names.begin(), operand_names.end());
  std::visit([&](const auto& op) { append_attributes(op, node, arguments); }, node.op);
  const std::string head = fmt::format("{}{}", name_of(node.op), node.extents);
  return arguments.empty() ? head : fmt::format("{}({})", head, fmt::join(arguments, ", "));
}

std::string to_text(std::span<const Tensor> results, std::span<const NamedTensor> names) {
  const std::vector<Tensor> nodes = post_order(results);
  std::unordered_map<Digest, std::string> name_for;
  std::unordered_set<std::string> taken;
  for (const Tensor& node : nodes) {
    if (const Input* variable = node->variable()) {
      taken.insert(name_for[node->digest] = variable->name);
    }
  }
  for (const auto& [name, tensor] : names) {
    if (taken.insert(name).second) name_for.try_emplace(tensor->digest, name);
  }
  const auto names_of = [&](std::span<const Tensor> tensors) {
    std::vector<std::string> texts;
    for (const Tensor& tensor : tensors) texts.push_back(name_text(name_for.at(tensor->digest)));
    return texts;
  };

  std::string text = fmt::format("mltp {}\n", kTextVersion);
  size_t counter = 0;
  for (const Tensor& node : nodes) {
    while (!name_for.contains(node->digest)) {
      const std::string name = fmt::format("t{}", counter++);
      if (!taken.contains(name)) name_for[node->digest] = name;
    }
    text += fmt::format("{} = {}\n", name_text(name_for.at(node->digest)),
                        operator_text(*node, names_of(node->operands)));
  }
  return text + fmt::format("return {}\n", fmt::join(names_of(results), ", "));
}

}  // namespace tensormend
