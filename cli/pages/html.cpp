#include "cli/pages/html.h"

#include <nlohmann/json.hpp>

#include "optimizer/version.h"

namespace tensormend::cli {
namespace {

constexpr std::string_view kStyle =
#include "style.css.inc"
    ;

/// Names in a model need not be valid UTF-8.
std::string with_valid_encoding(const std::string& text) {
  using Json = nlohmann::json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

Html definitions(std::string_view style, const std::vector<Fact>& facts) {
  Html items;
  for (const auto& [label, value] : facts) {
    if (!value.empty()) items += Html("<div><dt>{}</dt><dd>{}</dd></div>\n", label, value);
  }
  return Html("<dl class='{}'>\n{}</dl>\n", style, items);
}

}  // namespace

std::string Html::escape(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  std::string escaped;
  for (const char c : text) {
    if (kSpecial.contains(c)) {
      escaped += fmt::format("&#{};", int{c});
    } else if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') {
      escaped += "\uFFFD";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

Html section(std::string_view heading, const Html& body) {
  return body.empty() ? Html() : Html("<section>\n<h2>{}</h2>\n{}</section>\n", heading, body);
}

Html headline(const std::vector<Fact>& facts) { return definitions("headline", facts); }
Html fact_list(const std::vector<Fact>& facts) { return definitions("facts", facts); }

std::string page(std::string_view title, const Html& body) {
  const Html head(R"(<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title>
)",
                  title);
  const Html contents("<h1>{}</h1>\n{}<footer>Tensormend {}</footer>\n", title, body, version());
  return with_valid_encoding(
      fmt::format("<!DOCTYPE html>\n<html "
                  "lang='en'>\n<head>\n{}<style>\n{}</style>\n</head>\n<body>\n{}</body>\n"
                  "</html>\n",
                  head.text(), kStyle, contents.text()));
}

}  // namespace tensormend::cli
