#include "optimizer/rules/read_rules.h"

#include "base/mapped_file.h"

namespace tensormend {

std::vector<TextRule> read_rules(const std::filesystem::path& path, RuleFormat format) {
  const MappedFile file = MappedFile::open(path);
  const std::string name = path.string();
  if (file.text().starts_with("\xFF\xFE") || file.text().starts_with("\xFE\xFF")) {
    throw InputError("{}:1:1: this file is in UTF-16; save it as UTF-8", name);
  }
  std::vector<TextRule> rules =
      format == RuleFormat::Tensormend
          ? parse_rules(file.text(), name)
          : parse_tensat(file.text(), format == RuleFormat::Tensat ? 1 : 2, name);
  if (rules.empty()) throw InputError("{}:1:1: this file has no rule", name);
  const Digest source = Digest::of(file.text());
  for (TextRule& rule : rules) rule.source = source;
  return rules;
}

}  // namespace tensormend
