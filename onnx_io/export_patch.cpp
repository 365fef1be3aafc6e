#include "onnx_io/export_patch.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tensormend::onnx_io {
namespace {

/// A box, and either the parts that it is cut into along `axis`, or the operand that fills it.
struct Cell {
  Box box;
  size_t operand = 0;
  int64_t axis = 0;
  std::vector<Cell> parts;
};

/// The places within `box` at which a cut along `axis` touches a region and crosses none.
std::set<int64_t> clean_cuts(const Box& box, size_t axis, std::span<const Box> regions) {
  std::set<int64_t> cuts;
  for (const Box& region : regions) cuts.insert({region[axis].start, region[axis].last() + 1});
  std::erase_if(cuts, [&](int64_t cut) {
    const auto crosses = [&](const Box& r) { return r[axis].start < cut && cut <= r[axis].last(); };
    return !crosses(box) || std::ranges::any_of(regions, crosses);
  });
  return cuts;
}

std::optional<Cell> cut_up(const Box& box, const Patch& patch) {
  std::vector<Box> inside;
  for (size_t i = 0; i < patch.boxes.size(); ++i) {
    if (patch.boxes[i] == box) return Cell{.box = box, .operand = i + 1};
    if (intersect(patch.boxes[i], box)) inside.push_back(patch.boxes[i]);
  }
  if (inside.empty()) return Cell{.box = box};
  for (size_t axis = 0; axis < box.size(); ++axis) {
    std::set<int64_t> cuts = clean_cuts(box, axis, inside);
    if (cuts.empty()) continue;
    cuts.insert(box[axis].last() + 1);
    Cell cell{.box = box, .axis = static_cast<int64_t>(axis)};
    Box part = box;
    for (const int64_t cut : cuts) {
      part[axis] = Progression::between(part[axis].start, cut - 1);
      std::optional<Cell> inner = cut_up(part, patch);
      if (!inner) return std::nullopt;
      cell.parts.push_back(std::move(*inner));
      part[axis].start = cut;
    }
    return cell;
  }
  return std::nullopt;
}

Value assemble(Builder& builder, std::span<const Value> operands, const Cell& cell) {
  if (cell.operand != 0) return operands[cell.operand];
  if (cell.parts.empty()) {
    return builder.slice(operands[0], each(cell.box, &Progression::start),
                         Shape(cell.box.size(), 1), shape_of(cell.box));
  }
  std::vector<Value> parts;
  for (const Cell& part : cell.parts) parts.push_back(assemble(builder, operands, part));
  return builder.concat(parts, cell.axis);
}

/// Joins all operands along the axes that some box does not span, and picks from the result.
Value gather_from_all(Builder& builder, std::span<const Value> operands, const Patch& patch) {
  const Shape& shape = operands[0].shape;
  const auto spanned = [&](size_t axis) {
    return std::ranges::all_of(patch.boxes,
                               [&](const Box& b) { return b[axis].count == shape[axis]; });
  };
  size_t first = 0;
  size_t end = shape.size();
  while (first < end && spanned(first)) ++first;
  while (first < end && spanned(end - 1)) --end;
  const auto middle = [&](const Shape& all) {
    return Shape(&all[first], &all[first] + (end - first));
  };
  const int64_t outer = element_count(std::span(shape).first(first));
  const int64_t inner = element_count(std::span(shape).subspan(end));

  const Shape strides = strides_of(middle(shape));
  Shape table(element_count(middle(shape)));
  std::ranges::iota(table, 0);
  int64_t next = std::ssize(table);
  for (const Box& box : patch.boxes) {
    for_each_position(middle(shape_of(box)), [&](const Position& ordinals) {
      int64_t offset = 0;
      for (size_t i = 0; i < ordinals.size(); ++i) {
        offset += box[first + i].at(ordinals[i]) * strides[i];
      }
      table[offset] = next++;
    });
  }
  std::vector<Value> rows;
  for (const Value& x : operands) {
    rows.push_back(x.reshaped({outer, element_count(middle(x.shape)), inner}));
  }
  return builder.gather(builder.concat(rows, 1), 1, std::move(table)).reshaped(shape);
}

}  // namespace

Value export_patch(Builder& builder, std::span<const Value> operands, const Patch& patch) {
  const std::optional<Cell> cell = cut_up(whole(operands[0].shape), patch);
  return cell ? assemble(builder, operands, *cell) : gather_from_all(builder, operands, patch);
}

}  // namespace tensormend::onnx_io
