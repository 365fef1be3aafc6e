#include <algorithm>
#include <array>
#include <ranges>

#include "mltp/build.h"
#include "onnx_io/infer_extents.h"

namespace tensormend::onnx_io {
namespace {

/// A small tensor of integers or truths, in row-major order.
Indices sizes_at(const Site& site, size_t i) {
  Site::require(site.node.has_input(i) && !is_floating(site.import.type_of(site.node.inputs[i])));
  if (!site.import.sizes.contains(site.node.inputs[i])) {
    const Array& constant = site.constant(i);
    Site::require(constant.bytes.size() <= kMaxShapeBytes);
    return each(constant.integers(), [](int64_t size) { return Index(size); });
  }
  return site.sizes("", i);
}

/// The same for an operator that reads along the first axis.
Indices list_at(const Site& site, size_t i) {
  Site::require(site.node.has_input(i) &&
                site.import.shape_of(site.node.inputs[i]).value_or(Shape()).size() == 1);
  return sizes_at(site, i);
}

Indices shape_of_input(const Site& site) {
  const std::optional<Extents> known = site.import.extents_of(site.node.inputs.at(0));
  Site::require(known.has_value());
  const Extents x = known.value_or(Extents());
  if (site.node.op_type == "Size") return {x.product()};
  const auto place = [&](std::string_view name, int64_t fallback) {
    return site
        .position(checked(std::clamp(site.node.get(name, fallback), -kMaxExtent, kMaxExtent)),
                  std::ssize(x), 0, std::ssize(x))
        .fixed();
  };
  const int64_t start = place("start", 0);
  return {x.begin() + start, x.begin() + std::max(start, place("end", kMaxExtent))};
}

Indices same_elements(const Site& site) {
  // A shape argument that varied would change the output's shape.
  for (size_t i = 1; i < site.node.inputs.size(); ++i) std::ignore = site.list("", i);
  return sizes_at(site, 0);
}

Indices cast_sizes(const Site& site) {
  const auto type = static_cast<ElementType>(site.node.get<int64_t>("to"));
  Indices sizes = sizes_at(site, 0);
  Site::require(type == ElementType::Int64 || type == ElementType::Int32);
  for (const Index& size : type == ElementType::Int32 ? sizes : Indices()) {
    site.assume(INT32_MAX - size);
    site.assume(size - INT32_MIN);
  }
  return sizes;
}

Indices gather_sizes(const Site& site) {
  const Indices table = list_at(site, 0);
  return each(sizes_at(site, 1),
              [&](const Index& i) { return table[Site::axis(i.fixed(), table.size())]; });
}

Indices slice_sizes(const Site& site) {
  const Indices all = list_at(site, 0);
  const Extents result = infer_extents(site).front();
  const Shape steps = site.node.has_input(4) ? site.list("steps", 4) : Shape{1};
  const int64_t count = std::ssize(all);
  const int64_t first = site.position(site.sizes("starts", 1).at(0), count, 0, count - 1).fixed();
  Indices some;
  for (int64_t i = 0; i < result.front().fixed(); ++i)
    some.push_back(all[first + i * steps.front()]);
  return some;
}

Indices concat_sizes(const Site& site) {
  Indices all;
  for (size_t i = 0; i < site.node.inputs.size(); ++i) all.append_range(list_at(site, i));
  return all;
}

Indices fill_sizes(const Site& site) {
  const auto* value = site.node.find<StoredTensor>("value");
  Site::require(value != nullptr && value->array.numeric() && value->array.size() == 1);
  const int64_t count = element_count(site.list("", 0));
  Site::require(count >= 0 && count == element_count(site.shape));
  return {std::from_range, std::views::repeat(value->array.integers().front(), count)};
}

/// Whether it is zero at the typical sizes, which is then assumed.
bool is_zero(const Site& site, const Index& index) {
  const int64_t typical = index.typical();
  if (typical == 0) site.assume_equal(index, 0);
  if (typical != 0) site.assume(typical > 0 ? index - 1 : -1 - index);
  return typical == 0;
}

Index combined(const Site& site, const Indices& x) {
  const std::string& type = site.node.op_type;
  if (type == "Where") return x.at(is_zero(site, x.at(0)) ? 2 : 1);
  if (type == "Neg") return -x.at(0);
  if (type == "Equal") return is_zero(site, x.at(0) - x.at(1)) ? 1 : 0;
  if (type == "Add" || type == "Sub") return x.at(0) + x.at(1) * (type == "Add" ? 1 : -1);
  if (type == "Mul") return x.at(0) * x.at(1);
  // ONNX rounds towards zero.
  site.assume(x.at(0));
  site.assume(x.at(1) - 1);
  return type == "Div" ? x[0] / x[1] : x[0] % x[1];
}

/// Operands are broadcast only from one element.
Indices elementwise(const Site& site) {
  const size_t count = element_count(site.shape);
  std::vector<Indices> arguments(count);
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    const Indices operand = sizes_at(site, i);
    Site::require(operand.size() == count || operand.size() == 1);
    for (size_t j = 0; j < count; ++j) arguments[j].push_back(operand[j % operand.size()]);
  }
  Site::require(site.import.type_of(site.node.outputs.front()) != ElementType::Int32);
  return each(arguments, [&](const Indices& x) { return combined(site, x); });
}

struct SizeRule {
  std::string_view op_type;
  Indices (*infer)(const Site&);
};

constexpr auto kSizeRules = std::to_array<SizeRule>({
    {"Add", elementwise},      {"Cast", cast_sizes},
    {"Concat", concat_sizes},  {"ConstantOfShape", fill_sizes},
    {"Div", elementwise},      {"Equal", elementwise},
    {"Gather", gather_sizes},  {"Identity", same_elements},
    {"Mod", elementwise},      {"Mul", elementwise},
    {"Neg", elementwise},      {"Reshape", same_elements},
    {"Shape", shape_of_input}, {"Size", shape_of_input},
    {"Slice", slice_sizes},    {"Squeeze", same_elements},
    {"Sub", elementwise},      {"Unsqueeze", same_elements},
    {"Where", elementwise},
});

}  // namespace

Indices infer_sizes(const Site& site) {
  const auto* rule = std::ranges::find(kSizeRules, site.node.op_type, &SizeRule::op_type);
  Site::require(rule != kSizeRules.end());
  return rule->infer(site);
}

}  // namespace tensormend::onnx_io
