#include "mutant_generator/regroup.h"

#include "mltp/build.h"

namespace tensormend {
namespace {

Tensor with_groups(const Node& conv, int64_t groups, const Tensor& x, const Tensor& w,
                   const Tensor& bias) {
  Window window = *conv.as<Conv>();
  window.groups = groups;
  return conv_to_fit(window, x, w, bias, spatial(conv.shape));
}

Tensor merged(const Node& conv, int64_t groups, int64_t factor) {
  const Tensor& w = conv.operands[1];
  Shape shape = w->shape;
  shape[1] *= factor;
  Indices at = coordinates(shape);
  Mask diagonal;
  diagonal.require_equal(at[0] / (shape[0] / groups) % factor, at[1] / w->shape[1]);
  at[1] = at[1] % w->shape[1];
  return with_groups(conv, groups / factor, conv.operands[0], view(w, shape, at, diagonal),
                     bias_of(conv));
}

Tensor share_of(const Tensor& x, size_t axis, int64_t group, int64_t groups) {
  if (!x) return nullptr;
  Box box = whole(x->shape);
  box[axis].count /= groups;
  box[axis].start = group * box[axis].count;
  return slice(x, box);
}

Tensor split(const Node& conv, int64_t groups) {
  std::vector<Tensor> parts;
  for (int64_t group = 0; group < groups; ++group) {
    parts.push_back(with_groups(conv, 1, share_of(conv.operands[0], 1, group, groups),
                                share_of(conv.operands[1], 0, group, groups),
                                share_of(bias_of(conv), 0, group, groups)));
  }
  return make(Concat{1}, std::move(parts));
}

/// Each of the `groups` stretches of an axis gets the extent `length`, by zeros or by a cut.
Tensor resized(const Tensor& x, size_t axis, int64_t groups, int64_t length) {
  if (!x) return nullptr;
  const int64_t before = x->shape[axis] / groups;
  Shape shape = x->shape;
  shape[axis] = groups * length;
  Indices at = coordinates(shape);
  const Index within = at[axis] % length;
  at[axis] = at[axis] / length * before + within;
  return view(x, shape, at, Mask().require(before - 1 - within));
}

Tensor padded(const Node& conv, int64_t groups, int64_t channels, int64_t filters) {
  const Tensor kernel = resized(resized(conv.operands[1], 0, groups, filters), 1, 1, channels);
  const Tensor wide = with_groups(conv, groups, resized(conv.operands[0], 1, groups, channels),
                                  kernel, resized(bias_of(conv), 0, groups, filters));
  return resized(wide, 1, groups, conv.shape[1] / groups);
}

}  // namespace

std::vector<Mutant> regroup(const Tensor& piece) {
  constexpr int64_t kFewGroups = 4;
  if (!is_lone<Conv>(piece)) return {};
  const int64_t groups = piece->as<Conv>()->groups;
  const int64_t channels = piece->operands[1]->shape[1];
  const int64_t filters = piece->shape[1] / groups;
  std::vector<Mutant> mutants;
  if (groups > 1 && groups <= kFewGroups) {
    mutants.push_back({.parameters = "groups apart", .program = split(*piece, groups)});
  }
  // The widths of AVX2 and AVX-512.
  for (const int64_t block : {8, 16}) {
    int64_t factor = 1;
    while (factor < block && (channels * factor % block != 0 || filters * factor % block != 0))
      factor *= 2;
    if (factor > 1 && groups % factor == 0) {
      mutants.push_back({.parameters = fmt::format("{} groups as one", factor),
                         .program = merged(*piece, groups, factor)});
    }
    const auto whole_blocks = [&](int64_t count) { return ceil_div(count, block) * block; };
    // One group may have any number of filters.
    if (channels % block != 0 || (groups > 1 && filters % block != 0)) {
      mutants.push_back({.parameters = fmt::format("padded to blocks of {}", block),
                         .program = padded(*piece, groups, whole_blocks(channels),
                                           groups > 1 ? whole_blocks(filters) : filters)});
    }
  }
  return mutants;
}

}  // namespace tensormend
