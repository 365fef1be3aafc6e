#include "tests/support/generators.h"

#include <algorithm>
#include <numeric>

#include "mltp/build.h"
#include "mltp/print.h"

namespace tensormend::test {
namespace {

constexpr int64_t kMaxElements = 1500;

Shape picks(size_t count, int64_t min, int64_t max) {
  Shape values(count);
  for (int64_t& value : values) value = pick(min, max);
  return values;
}

/// Mostly 1, as strides and dilations are.
Shape rare_picks(size_t count, int64_t max) {
  return each(picks(count, -1, max), [](int64_t value) { return std::max<int64_t>(value, 1); });
}

int64_t pick_axis(const Tensor& x) { return pick(0, std::ssize(x->shape) - 1); }

/// Weights of one shape are sometimes shared.
Tensor random_weight(const Shape& shape) {
  return weight(fmt::format("w{}_{}", pick(0, 2), fmt::join(shape, "_")), shape);
}

Window random_window(const Tensor& x) {
  const size_t axes = x->shape.size() - 2;
  return {.strides = rare_picks(axes, 3),
          .dilations = rare_picks(axes, 2),
          .before = picks(axes, 0, 2),
          .after = picks(axes, 0, 2),
          .groups = std::gcd(x->shape[1], pick(1, 3))};
}

Tensor with_any_bias(const Op& op, const Tensor& x, const Tensor& w, int64_t filters) {
  return pick(0, 1) == 0 ? make(op, {x, w}) : make(op, {x, w, random_weight({filters})});
}

Tensor random_literal(const Shape& shape) {
  Literal literal{.shape = shape};
  for (const int64_t value : picks(element_count(shape), -3, 3)) {
    literal.values.emplace_back(value, 3);
  }
  return make(literal);
}

Tensor random_patch(const Tensor& x) {
  Patch patch;
  std::vector operands{x};
  for (int64_t tries = pick(1, 4); tries > 0; --tries) {
    const Box box = random_box(x->shape);
    if (std::ranges::any_of(patch.boxes,
                            [&](const Box& b) { return intersect(b, box).has_value(); })) {
      continue;
    }
    patch.boxes.push_back(box);
    operands.push_back(make(Mul{}, {slice(x, box), scalar(pick(0, 2))}));
  }
  return make(patch, operands);
}

Tensor random_layer(const Tensor& x) {
  switch (pick(0, 11)) {
    case 0:
    case 1:
      return random_conv(x);
    case 2:
      return random_conv_transpose(x);
    case 3: {
      const Tensor other = random_view(x);
      return make(Add{}, {x, view(other, x->shape, coordinates(x->shape))});
    }
    case 4: {
      const Shape shape =
          each(x->shape, [](int64_t extent) { return pick(0, 1) == 0 ? 1 : extent; });
      return make(pick(0, 1) == 0 ? Op(Mul{}) : Op(Add{}), {x, random_weight(shape)});
    }
    case 5:
      return make(MatMul{}, {x, random_weight({x->shape.back(), pick(1, 4)})});
    case 6: {
      const int64_t axis = pick_axis(x);
      return make(Transform{axis}, {random_literal({pick(1, 4), x->shape[axis]}), x});
    }
    case 7:
      return make(Sum{{pick_axis(x)}}, {x});
    case 8:
      return make(Concat{pick_axis(x)}, {x, make(Mul{}, {x, x})});
    case 9:
      return random_patch(x);
    default:
      return random_view(x);
  }
}

Tensor damage(const Tensor& node) {
  Op op = node->op;
  if (Conv* conv = std::get_if<Conv>(&op);
      conv != nullptr && conv->after.back() > 0 && pick(0, 1) == 0) {
    ++conv->before.back();
    --conv->after.back();
    return make(op, node->operands);
  }
  const int64_t axis = pick_axis(node);
  const int64_t extent = node->shape[axis];
  Indices at = coordinates(node->shape);
  Index& i = at[axis];
  const int64_t n = pick(2, 5);
  switch (pick(0, 6)) {
    case 0:
      return random_patch(node);
    case 1:
      i = minimum(i, pick(0, extent - 1));
      break;
    case 2:
      i = maximum(i, pick(0, extent - 1));
      break;
    case 3:
      i = i % n;
      break;
    case 4:
      i = i + (i + pick(0, 4)) % n / (n - 1);
      break;
    case 5:
      i = i + random_index(coordinates(node->shape), 2) / 8;
      break;
    default:
      return view(node, node->shape, at, Mask().require(random_index(at, 2) + pick(0, 8)));
  }
  return view(node, node->shape, at);
}

}  // namespace

int64_t pick(int64_t min, int64_t max) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(min, max + 1));
}

Box random_box(const Shape& shape) {
  Box box;
  for (const int64_t extent : shape) {
    const int64_t start = pick(0, extent - 1);
    const int64_t step = rare_picks(1, 3).front();
    const int64_t count = pick(1, (extent - 1 - start) / step + 1);
    const Progression part{.start = start, .step = count == 1 ? 1 : step, .count = count};
    box.push_back(pick(0, 2) == 0 ? Progression{.count = extent} : part);
  }
  return box;
}

Index random_index(const Indices& variables, int depth) {
  if (depth == 0) return variables[pick(0, std::ssize(variables) - 1)] * pick(-2, 4) + pick(-3, 3);
  const Index a = random_index(variables, depth - 1);
  switch (pick(0, 5)) {
    case 0:
      return a / pick(1, 6);
    case 1:
      return a % pick(1, 6);
    case 2:
      return minimum(a, random_index(variables, depth - 1));
    case 3:
      return maximum(a, random_index(variables, depth - 1));
    default:
      return a * pick(1, 4) + random_index(variables, depth - 1);
  }
}

Tensor random_images() {
  const int64_t axes = pick(1, 3);
  const int64_t longest = axes == 1 ? 40 : 22 - 5 * axes;
  return input("x", chain(Shape{pick(1, 2), pick(1, axes == 3 ? 2 : 4)}, picks(axes, 1, longest)));
}

Tensor random_conv(const Tensor& x) {
  Window window = random_window(x);
  const Shape taps = picks(window.strides.size(), 1, window.strides.size() == 1 ? 8 : 4);
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    window.after[axis] = std::max(window.after[axis], window.reach(axis, taps[axis]) -
                                                          x->shape[axis + 2] - window.before[axis]);
  }
  const int64_t filters = window.groups * pick(1, 2);
  return with_any_bias(Conv{window}, x,
                       random_weight(chain(Shape{filters, x->shape[1] / window.groups}, taps)),
                       filters);
}

Tensor random_conv_transpose(const Tensor& x) {
  Window window = random_window(x);
  const Shape taps = picks(window.strides.size(), 1, 4);
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    const int64_t full =
        (x->shape[axis + 2] - 1) * window.strides[axis] + window.reach(axis, taps[axis]);
    window.before[axis] = std::min(window.before[axis], full - 1);
    window.after[axis] =
        pick(1 - window.strides[axis], std::min<int64_t>(2, full - 1 - window.before[axis]));
  }
  const int64_t filters = pick(1, 2);
  return with_any_bias(ConvTranspose{window}, x,
                       random_weight(chain(Shape{x->shape[1], filters}, taps)),
                       filters * window.groups);
}

Tensor random_view(const Tensor& x) {
  Shape shape = x->shape;
  const int64_t axis = pick_axis(x);
  const int64_t last = shape[axis] - 1;
  const int64_t kind = pick(0, 8);
  if (kind == 0) return slice(x, random_box(shape));
  if (kind == 1) {
    Shape order(shape.size());
    std::ranges::iota(order, 0);
    for (int64_t& entry : order) std::swap(entry, order[pick_axis(x)]);
    return transpose(x, order);
  }
  if (kind == 2) {
    std::swap(shape[axis], shape[pick_axis(x)]);
    return reshape(x, shape);
  }
  if (kind == 3) {
    Shape blocks(shape.size() - 2, 1);
    blocks[pick(0, std::ssize(blocks) - 1)] = std::gcd(shape[1], int64_t{6});
    Shape extents = spatial(shape);
    for (size_t i = 0; i < blocks.size(); ++i) extents[i] *= blocks[i];
    Shape offsets(blocks.size(), 0);
    extents.back() -= offsets.back() = pick(0, blocks.back() - 1);
    return depth_to_space(x, blocks, extents, offsets);
  }
  const int64_t pad = pick(0, 2);
  shape[axis] = kind == 4 ? shape[axis] * (pad + 1) : shape[axis] + pad + pick(0, 2);
  Indices at = coordinates(shape);
  Index& i = at[axis];
  if (kind == 4) i = i / (pad + 1);
  if (kind == 5) i = i - pad;
  if (kind == 6) i = minimum(maximum(i - pad, 0), last);
  if (kind == 7) i = last - i + pad;
  if (kind == 8) i = random_index(coordinates(shape), 2);
  return view(x, shape, at);
}

Tensor random_program() {
  Tensor program = random_images();
  for (int64_t layers = pick(1, 4); layers > 0; --layers) {
    const Tensor next = random_layer(program);
    if (element_count(next->shape) <= kMaxElements) program = next;
  }
  return program;
}

Tensor damaged(const Tensor& program) {
  std::vector<Tensor> nodes = post_order(program);
  std::erase_if(nodes, [](const Tensor& node) { return node->shape.empty(); });
  const Digest victim = nodes[pick(0, std::ssize(nodes) - 1)]->digest;
  return rewrite(program, [&](const Tensor& node, std::vector<Tensor> operands) {
    const Tensor rebuilt = make(node->op, std::move(operands));
    return node->digest == victim ? damage(rebuilt) : rebuilt;
  });
}

Tensor logged(const Tensor& program) {
  RC_LOG() << to_text(program);
  return program;
}

}  // namespace tensormend::test
