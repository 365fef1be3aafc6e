#include "mltp/restrict.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "mltp/build.h"

namespace tensormend {
namespace {

/// The values of `index` within an axis: exact if it steps evenly and stays inside, else a hull.
Progression values_of(const Index& index, int64_t extent) {
  const auto [min, max] = index.range();
  if (index.multiples().size() == 1 && min >= 0 && max < extent) {
    const int64_t step = std::abs(index.multiples().front().coefficient);
    return {.start = min, .step = step, .count = (max - min) / step + 1};
  }
  return Progression::between(std::max<int64_t>(min, 0), std::min(max, extent - 1));
}

/// The ordinals of `members` within `box`.
Box relative_to(const Box& box, const Box& members) {
  Box ordinals;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    ordinals.push_back(box[axis].ordinals_of(members[axis]));
  }
  return ordinals;
}

/// A box of `node`, whose dynamic axes are whole.
Extents extents_in(const Node& node, const Box& box) {
  Extents extents = node.extents;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (!extents[axis].dynamic()) extents[axis] = box[axis].count;
  }
  return extents;
}

Indices positions_in(const Node& node, const Box& box) {
  Indices positions = coordinates(extents_in(node, box));
  for (const auto& [position, along] : std::views::zip(positions, box))
    position = position * along.step + along.start;
  return positions;
}

Tensor part_of(const Tensor& x, const Box& box) {
  return view(x, extents_in(*x, box), positions_in(*x, box));
}

class Restrictor {
 public:
  Tensor operator()(const Tensor& tensor, const Box& box) {
    if (shape_of(box) == tensor->shape) return tensor;
    Tensor& known = known_[{tensor->digest, box}];
    if (!known) {
      known = std::visit([&](const auto& op) { return push(op, tensor, box); }, tensor->op);
    }
    return known;
  }

 private:
  static Tensor push(const Input& /*op*/, const Tensor& x, const Box& box) {
    return part_of(x, box);
  }
  static Tensor push(const Literal& /*op*/, const Tensor& x, const Box& box) {
    return part_of(x, box);
  }
  static Tensor push(const Opaque& /*op*/, const Tensor& x, const Box& box) {
    return part_of(x, box);
  }

  /// These read each operand axis at one output coordinate or in full, so they need no change.
  template <class T>
    requires(std::same_as<T, Add> || std::same_as<T, Mul> || std::same_as<T, MatMul> ||
             std::same_as<T, Transform> || std::same_as<T, Sum> || std::same_as<T, Pointwise>)
  Tensor push(const T& op, const Tensor& node, const Box& box) {
    std::vector<Tensor> operands;
    for (size_t i = 0; i < node->operands.size(); ++i) operands.push_back(needed(*node, i, box));
    return make(op, std::move(operands));
  }

  Tensor push(const View& op, const Tensor& node, const Box& box) {
    const std::optional<Box> source = footprint(*node, 0, box);
    if (!source) return filled(extents_in(*node, box), 0);
    const Indices positions = positions_in(*node, box);
    Indices at = substitute(op.at, positions);
    for (size_t axis = 0; axis < at.size(); ++axis) {
      at[axis] = (at[axis] - (*source)[axis].start) / (*source)[axis].step;
    }
    return view((*this)(node->operands[0], *source), extents_in(*node, box), std::move(at),
                op.where.substitute(positions));
  }

  Tensor push(const Conv& op, const Tensor& node, const Box& box) {
    const Box computed = whole_groups(op, *node, box);
    const std::optional<Box> read = footprint(*node, 0, computed);
    if (!read) return part_of(node, box);
    Box source = hull({&*read, 1});
    source[0] = box[0];
    Window window = op;
    for (size_t axis = 0; axis < window.strides.size(); ++axis) {
      const Progression& wanted = box[axis + 2];
      window.before[axis] += source[axis + 2].start - wanted.start * op.strides[axis];
      window.strides[axis] *= wanted.step;
    }
    const Tensor result =
        conv_to_fit(window, (*this)(node->operands[0], source), filters(*node, 1, 0, computed[1]),
                    bias_of(*node) ? filters(*node, 2, 0, computed[1]) : nullptr,
                    spatial(extents_in(*node, box)));
    return part_of(result, relative_to(computed, box));
  }

  Tensor push(const ConvTranspose& op, const Tensor& node, const Box& box) {
    Box computed = whole_groups(op, *node, box);
    Box source = whole(node->operands[0]->shape);
    source[0] = box[0];
    ConvTranspose cropped = op;
    for (size_t axis = 0; axis < op.strides.size(); ++axis) {
      if (node->extents[axis + 2].dynamic()) continue;
      const int64_t stride = op.strides[axis];
      const int64_t reach = op.reach(axis, node->operands[1]->shape[axis + 2]);
      const int64_t first = box[axis + 2].start + op.before[axis];
      const int64_t last = box[axis + 2].last() + op.before[axis];
      const auto row = [&](int64_t x) {
        return std::clamp<int64_t>(floor_div(x, stride), 0, node->operands[0]->shape[axis + 2] - 1);
      };
      const Progression rows = Progression::between(row(first - reach + 1), row(last));
      source[axis + 2] = rows;
      computed[axis + 2] = Progression::between(box[axis + 2].start, box[axis + 2].last());
      cropped.before[axis] = first - rows.start * stride;
      cropped.after[axis] = rows.last() * stride + reach - 1 - last;
    }
    std::vector<Tensor> operands{(*this)(node->operands[0], source), node->operands[1]};
    if (op.groups == 1) operands[1] = filters(*node, 1, 1, computed[1]);
    if (bias_of(*node)) operands.push_back(filters(*node, 2, 0, computed[1]));
    return part_of(make(cropped, std::move(operands)), relative_to(computed, box));
  }

  Tensor push(const Concat& op, const Tensor& node, const Box& box) {
    if (node->extents[op.axis].dynamic()) return part_of(node, box);
    std::vector<Tensor> parts;
    Box shifted = box;
    for (const Tensor& part : node->operands) {
      if (const auto common = intersect(shifted, whole(part->shape))) {
        parts.push_back((*this)(part, *common));
      }
      shifted[op.axis].start -= part->shape[op.axis];
    }
    return parts.size() == 1 ? parts.front() : make(op, std::move(parts));
  }

  Tensor push(const Patch& op, const Tensor& node, const Box& box) {
    Patch patch;
    std::vector<Tensor> operands{(*this)(node->operands[0], box)};
    for (size_t i = 0; i < op.boxes.size(); ++i) {
      if (const auto common = intersect(box, op.boxes[i])) {
        patch.boxes.push_back(relative_to(box, *common));
        operands.push_back((*this)(node->operands[i + 1], relative_to(op.boxes[i], *common)));
      }
    }
    return patch.boxes.empty() ? operands.front() : make(patch, std::move(operands));
  }

  Tensor needed(const Node& node, size_t operand, const Box& box) {
    const std::optional<Box> source = footprint(node, operand, box);
    if (!source) throw InternalError("an operator without a mask reads nothing");
    return (*this)(node.operands[operand], *source);
  }

  /// Part of a grouped convolution's channels is no convolution, so it computes them all.
  static Box whole_groups(const Window& window, const Node& node, Box box) {
    if (window.groups > 1) box[1] = {.count = node.shape[1]};
    return box;
  }

  Tensor filters(const Node& node, size_t operand, size_t axis, const Progression& wanted) {
    Box box = whole(node.operands[operand]->shape);
    box[axis] = wanted;
    return (*this)(node.operands[operand], box);
  }

  std::map<std::pair<Digest, Box>, Tensor> known_;
};

}  // namespace

std::optional<Box> footprint(const Node& node, size_t operand, const Box& box) {
  std::vector<Box> reads;
  for (const Term& term : node.formula) {
    const Indices values = chain(positions_in(node, box), coordinates(term.summed, box.size()));
    if (term.mask.substitute(values).never()) continue;
    for (const Read& read : term.factors) {
      if (read.operand != operand) continue;
      Box& source = reads.emplace_back();
      for (const Index& index : substitute(read.position, values)) {
        const Index& extent = node.operands[operand]->extents[source.size()];
        source.push_back(extent.dynamic() ? Progression{.count = extent.typical()}
                                          : values_of(index, extent.constant()));
      }
      if (std::ranges::any_of(source, [](const Progression& p) { return p.count < 1; })) {
        reads.pop_back();
      }
    }
  }
  if (reads.empty()) return std::nullopt;
  return reads.size() == 1 ? reads.front() : hull(reads);
}

Tensor restrict_to(const Tensor& program, const Box& box) { return Restrictor()(program, box); }

}  // namespace tensormend
