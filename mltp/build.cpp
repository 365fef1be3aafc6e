#include "mltp/build.h"

#include <algorithm>
#include <utility>

namespace tensormend {
namespace {

/// What to add to `length` positions, or to crop if it is negative, for a window to give `outputs`.
std::optional<int64_t> padding_after(const Index& length, int64_t stride, int64_t reach,
                                     const Index& outputs) {
  const Index missing = (outputs - 1) * stride + reach - length;
  // Less than a stride of slack adds no output, so it needs no slice.
  if (missing.is_constant())
    return missing.constant() < 0 && missing.constant() > -stride ? 0 : missing.constant();
  for (int64_t after = 0; after < reach + stride; ++after) {
    if (as_extent((length + after - reach + stride) / stride) == outputs) return after;
  }
  return std::nullopt;
}

}  // namespace

Tensor input(std::string name, Extents shape) {
  return make(Input{.name = std::move(name), .shape = std::move(shape)});
}

Tensor weight(std::string name, Extents shape) {
  return make(Weight{{.name = std::move(name), .shape = std::move(shape)}});
}

Tensor scalar(const Rational& value) { return make(Literal{.values = {value}}); }

Tensor filled(Extents shape, const Rational& value) {
  return view(scalar(value), std::move(shape), {});
}

Tensor view(const Tensor& x, Extents shape, Indices at, Mask where) {
  if (const View* inner = x->as<View>()) {
    where.require_inside(at, x->extents).require(inner->where.substitute(at));
    return view(x->operands[0], std::move(shape), substitute(inner->at, at), std::move(where));
  }
  if (shape == x->extents && where.always() && at == coordinates(shape)) return x;
  return make(View{.shape = std::move(shape), .at = std::move(at), .where = std::move(where)}, {x});
}

Tensor reshape(const Tensor& x, Extents shape) {
  if (shape.product() != x->extents.product()) {
    throw IrError("cannot reshape {} to {}", x->extents, shape);
  }
  if (shape == x->extents) return x;
  Indices at = to_digits(from_digits(coordinates(shape), shape), x->extents);
  return view(x, std::move(shape), std::move(at));
}

Tensor transpose(const Tensor& x, const Shape& order) {
  Shape sorted = order;
  std::ranges::sort(sorted);
  if (order.size() != x->shape.size() || std::ranges::adjacent_find(sorted) != sorted.end()) {
    throw IrError("cannot put the axes of {} in the order {}", x->shape, order);
  }
  Extents shape;
  Indices at(order.size());
  for (const int64_t axis : order) {
    require_axis(axis, x->shape);
    at[axis] = Index::variable(shape.size(), x->extents[axis]);
    shape.push_back(x->extents[axis]);
  }
  return view(x, std::move(shape), std::move(at));
}

Tensor slice(const Tensor& x, const Box& box) { return view(x, shape_of(box), positions_in(box)); }

Tensor narrow(const Tensor& x, size_t axis, const Index& start, const Index& count) {
  Extents shape = x->extents;
  shape[axis] = as_extent(count);
  Indices at = coordinates(shape);
  at[axis] = at[axis] + start;
  return view(x, std::move(shape), std::move(at));
}

Tensor depth_to_space(const Tensor& x, const Shape& blocks, const Extents& extents,
                      const Shape& offsets) {
  const Extents shape =
      chain(Indices{x->extents[0], x->extents[1].fixed() / element_count(blocks)}, extents);
  Indices at = coordinates(shape);
  for (size_t axis = 0; axis < blocks.size(); ++axis) {
    const Index place = at[axis + 2] + offsets[axis];
    at[1] = at[1] * blocks[axis] + place % blocks[axis];
    at[axis + 2] = place / blocks[axis];
  }
  return view(x, shape, std::move(at));
}

Tensor make_composed(const Op& op, std::vector<Tensor> operands) {
  if (const View* outer = std::get_if<View>(&op)) {
    return view(operands.front(), outer->shape, outer->at, outer->where);
  }
  return make(op, std::move(operands));
}

Tensor conv_to_fit(Window window, const Tensor& x, const Tensor& w, const Tensor& bias,
                   const Extents& extents) {
  window.fill_defaults({&x->extents, 1});
  Tensor kept = x;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t reach = window.reach(axis, w->shape[axis + 2]);
    const Index end = x->extents[axis + 2] - 1;
    const int64_t first = -window.before[axis];
    const Index last = (extents[axis] - 1) * stride + first + reach - 1;
    const std::optional<int64_t> after =
        padding_after(end - first + 1, stride, reach, extents[axis]);
    if (!after || is_non_negative(first - end - 1) || is_non_negative(-1 - last)) {
      // A view gives the zeros, where no element is in reach or the padding depends on a symbol.
      kept = narrow(kept, axis + 2, first, last - first + 1);
      window.before[axis] = window.after[axis] = 0;
      continue;
    }
    const int64_t start = std::max<int64_t>(first, 0);
    kept = narrow(kept, axis + 2, start, end + std::min<int64_t>(*after, 0) - start + 1);
    window.before[axis] = start - first;
    window.after[axis] = std::max<int64_t>(*after, 0);
  }
  std::vector<Tensor> operands{kept, w};
  if (bias) operands.push_back(bias);
  return make(Conv{std::move(window)}, std::move(operands));
}

Tensor add_bias(const Tensor& y, const Tensor& bias) {
  return make(Add{}, {y, reshape(bias, chain(bias->shape, Shape(y->shape.size() - 2, 1)))});
}

Tensor substitute(const Tensor& program, const Tensor& part, const Tensor& replacement) {
  return rewrite(program, [&](const Tensor& node, std::vector<Tensor> operands) {
    if (node->digest == part->digest) return replacement;
    const auto digest = [](const Tensor& tensor) { return tensor->digest; };
    const bool same = std::ranges::equal(operands, node->operands, {}, digest, digest);
    return same ? node : make_composed(node->op, std::move(operands));
  });
}

Tensor with_symbols(const Tensor& program, const Binding& symbols) {
  if (!program->dynamic) return program;
  return rewrite(program, [&](const Tensor& node, std::vector<Tensor> operands) {
    if (!node->dynamic) return node;
    if (const auto* variable = node->as<Input>())
      return input(variable->name, node->extents.bind(symbols));
    const auto* moved = node->as<View>();
    if (moved == nullptr) return make(node->op, std::move(operands));
    return view(operands.front(), node->extents.bind(symbols),
                each(moved->at, [&](const Index& index) { return index.bind(symbols); }),
                moved->where.bind(symbols));
  });
}

Tensor at_typical_sizes(const Tensor& program) {
  Binding typical;
  for (const Index& symbol : free_symbols(program)) typical[symbol] = symbol.typical();
  return with_symbols(program, typical);
}

Indices indices_in(const Tensor& program) {
  Indices all;
  for (const Tensor& node : post_order({&program, 1}, &Node::dynamic)) {
    all.append_range(node->extents);
    if (const auto* moved = node->as<View>())
      all.append_range(chain(moved->at, moved->where.conditions()));
  }
  return all;
}

std::set<Index> free_symbols(const Tensor& program) {
  std::set<Index> found;
  for (const Index& index : indices_in(program)) found.merge(free_symbols(index));
  return found;
}

}  // namespace tensormend
