#include "onnx_io/export_dynamic_view.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace tensormend::onnx_io {
namespace {

/// The numbers of `count` axes, with one moved to the end.
Shape with_last(size_t count, int64_t axis) {
  Shape order(count);
  std::ranges::iota(order, 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

class DynamicView {
 public:
  DynamicView(Builder& builder, SizeBuilder& sizes, const tensormend::Node& view)
      : builder_(builder),
        sizes_(sizes),
        source_(view.operands.front()->extents),
        shape_(view.extents),
        at_(view.as<View>()->at),
        where_(view.formula.front().mask) {}

  Value emit(const Value& x) && {
    if (where_.always() && source_.product() == shape_.product() &&
        from_digits(at_, source_) == from_digits(coordinates(shape_), shape_))
      return sizes_.reshaped(x, shape_);
    if (std::optional<Value> cut = as_slice(x)) return *cut;
    if (std::optional<Value> moved = as_change_of_layout(x)) return *moved;
    if (std::optional<Value> permuted = as_transpose(x)) return *permuted;
    return as_gather(x);
  }

 private:
  /// Slice would clamp what lies outside, so nothing may.
  std::optional<Value> as_slice(const Value& x) {
    if (!where_.always() || source_.size() != shape_.size()) return std::nullopt;
    Indices starts;
    Indices ends;
    Indices axes;
    for (const auto& [axis, coordinate] : std::views::enumerate(coordinates(shape_))) {
      const Index start = at_[axis] - coordinate;
      if (start.variables() != 0) return std::nullopt;
      if (start == 0 && shape_[axis] == source_[axis]) continue;
      starts.push_back(start);
      ends.push_back(start + shape_[axis]);
      axes.emplace_back(axis);
    }
    return builder_.node("Slice", {x, sizes_.list(starts), sizes_.list(ends), sizes_.list(axes)},
                         shape_.typical());
  }

  /// ONNX Runtime merges these two Transposes into a convolution's own change of layout, but only
  /// in the form that has four axes.
  std::optional<Value> as_change_of_layout(const Value& x) {
    const auto channels_last = [](const Indices& all) {
      return Indices{all[0], all[2], all[3], all[1]};
    };
    if (!where_.always() || source_.product() != shape_.product()) return std::nullopt;
    const Indices own = coordinates(shape_);
    if (source_.size() == 4 &&
        from_digits(channels_last(at_), channels_last(source_)) == from_digits(own, shape_))
      return sizes_.reshaped(builder_.transpose(x, {0, 2, 3, 1}), shape_);
    if (shape_.size() == 4 &&
        from_digits(at_, source_) == from_digits(channels_last(own), channels_last(shape_)))
      return builder_.transpose(sizes_.reshaped(x, channels_last(shape_)), {0, 3, 1, 2});
    return std::nullopt;
  }

  /// Cuts an axis of the result in two, of which the second has the extent `low`.
  void split(size_t axis, int64_t low) {
    Extents cut = shape_;
    cut[axis] = shape_[axis] / low;
    cut.insert(cut.begin() + static_cast<ptrdiff_t>(axis) + 1, low);
    Indices values = coordinates(cut);
    values[axis] = values[axis] * low + values[axis + 1];
    values.erase(values.begin() + static_cast<ptrdiff_t>(axis) + 1);
    at_ = substitute(at_, values);
    where_ = where_.substitute(values);
    shape_ = std::move(cut);
  }

  /// Until no index divides a coordinate by a factor of its extent.
  void split_digits() {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      for (const Index& index : Indices(at_)) {
        for (const auto& [digit, scale] : index.summands()) {
          const Index::Atom& atom = atom_of(digit);
          if (atom.kind == Index::Atom::Kind::Remainder &&
              atom.left == Index::variable(axis, shape_[axis]) && shape_[axis] % atom.number == 0 &&
              shape_[axis] != atom.number)
            split(axis, atom.number);
        }
      }
    }
  }

  /// If the source is the result's axes in another order, as that of a depth-to-space is.
  std::optional<Value> as_transpose(const Value& x) {
    split_digits();
    if (!where_.always() || source_.product() != shape_.product()) return std::nullopt;
    const Index offset = from_digits(at_, source_);
    Shape stored;  // the result's axes, from the source's outermost on
    Index stride = 1;
    for (bool found = true; std::exchange(found, false);) {
      for (int64_t axis = std::ssize(shape_); axis-- > 0 && !found;) {
        found = !std::ranges::contains(stored, axis) &&
                (shape_[axis] == 1 || offset.slope(axis) == stride);
        if (!found) continue;
        stored.insert(stored.begin(), axis);
        stride = stride * shape_[axis];
      }
    }
    if (stored.size() != shape_.size() || offset.offset() != 0) return std::nullopt;
    const Extents before = each(stored, [&](int64_t axis) { return shape_[axis]; });
    const Shape order = each(std::views::iota(0Z, std::ssize(stored)), [&](int64_t axis) {
      return std::ranges::find(stored, axis) - stored.begin();
    });
    return finished(builder_.transpose(before == source_ ? x : sizes_.reshaped(x, before), order));
  }

  /// The longest axis that is copied whole: its place in the source, and in the result.
  [[nodiscard]] std::optional<std::pair<int64_t, int64_t>> carried_axis() const {
    std::optional<std::pair<int64_t, int64_t>> best;
    for (const auto& [own, coordinate] : std::views::enumerate(coordinates(shape_))) {
      const auto mentions = [&](const Index& index) { return index.mentions(own); };
      const int64_t from = std::ranges::find(at_, coordinate) - at_.begin();
      if (shape_[own] == 1 || shape_[own].dynamic() || from == std::ssize(at_) ||
          source_[from] != shape_[own] ||
          std::ranges::count_if(chain(at_, where_.conditions()), mentions) > 1)
        continue;
      if (!best || shape_[own].fixed() > shape_[best->second].fixed()) best = {from, own};
    }
    return best;
  }

  Value as_gather(Value x) {
    const auto carried = carried_axis();
    int64_t width = 1;
    if (carried) {
      const auto [from, own] = *carried;
      width = shape_[own].fixed();
      x = builder_.transpose(x, with_last(source_.size(), from));
      source_.erase(source_.begin() + from);
      at_.erase(at_.begin() + from);
    }
    const Index rows = source_.product();
    x = sizes_.reshaped(x, {rows, width});
    if (!where_.always())
      x = builder_.concat({x, builder_.constant(Array::of({1, width}, std::vector<float>(width)))},
                          0);
    Extents positions = shape_;
    if (carried) positions[carried->second] = 1;
    const Value table = builder_.node(
        "Expand",
        {sizes_.table(from_digits(at_, source_), positions, where_, rows), sizes_.list(positions)},
        {});
    if (carried) positions.erase(positions.begin() + carried->second);
    const Extents gathered = chain(positions, Indices{width});
    x = builder_.node("Gather", {x, sizes_.reshaped(table, positions)}, gathered.typical());
    if (!carried) return sizes_.reshaped(x, result_);
    Shape order(shape_.size());
    for (const auto& [place, axis] :
         std::views::enumerate(with_last(shape_.size(), carried->second)))
      order[axis] = place;
    return finished(builder_.transpose(x, order));
  }

  /// With the axes that were split joined again.
  Value finished(const Value& x) { return shape_ == result_ ? x : sizes_.reshaped(x, result_); }

  Builder& builder_;
  SizeBuilder& sizes_;
  Extents source_;
  Extents shape_;
  Extents result_ = shape_;
  Indices at_;
  Mask where_;
};

}  // namespace

Value export_dynamic_view(Builder& builder, SizeBuilder& sizes, const Value& x,
                          const tensormend::Node& view) {
  return DynamicView(builder, sizes, view).emit(x);
}

}  // namespace tensormend::onnx_io
