#include "cli/input_options.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "base/error.h"
#include "cli/common/program.h"

namespace tensormend::cli {

void SizeOptions::add_shape(const std::string& text) {
  const size_t colon = text.rfind(':');
  bool good = colon != std::string::npos && colon > 0;
  Shape shape;
  for (const auto part : std::string_view(text).substr(colon + 1) | std::views::split(',')) {
    const auto [end, error] = std::from_chars(part.begin(), part.end(), shape.emplace_back());
    good = good && error == std::errc() && end == part.end() && shape.back() >= 0;
  }
  if (!good) {
    throw InputError("--input-shape takes a name and sizes, as in x:1,3,224,224, not \"{}\"", text);
  }
  const std::string name = text.substr(0, colon);
  const auto& [shapes, data] = sizes_.back();
  if (shapes.contains(name) || (data.contains(name) && data.at(name).shape != shape)) {
    start_next("--input-shape", text);
  }
  sizes_.back().input_shapes[name] = shape;
}

std::filesystem::path SizeOptions::add_data(const std::string& text) {
  InputFile file = read_input(text);
  const auto is_named = [&last = sizes_.back()](const auto& entry) {
    const auto shape = last.input_shapes.find(entry.first);
    return last.inputs.contains(entry.first) ||
           (shape != last.input_shapes.end() && shape->second != entry.second.shape);
  };
  if ((file.is_feed && has_feed_) || std::ranges::any_of(file.arrays, is_named)) {
    start_next("--input", text);
  }
  has_feed_ = has_feed_ || file.is_feed;
  sizes_.back().inputs.merge(file.arrays);
  return file.path;
}

void SizeOptions::start_next(std::string_view option, std::string_view text) {
  if (sizes_.size() == 1) start_of_second_ = fmt::format("{} {}", option, text);
  sizes_.emplace_back();
  has_feed_ = false;
}

void SizeOptions::copy_to(Options& options) const {
  options.input_shapes = sizes_.front().input_shapes;
  options.inputs = sizes_.front().inputs;
  options.more_sizes.assign(sizes_.begin() + 1, sizes_.end());
}

void SizeOptions::require_one(std::string_view command) const {
  if (sizes_.size() == 1) return;
  throw InputError("{} is for one size, and {} starts a second", command, start_of_second_);
}

}  // namespace tensormend::cli
