#include "onnx_io/export_view.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>

#include "onnx_io/permutation.h"
#include "onnx_io/view_digits.h"

namespace tensormend::onnx_io {
namespace {

struct StaticView {
  explicit StaticView(const View& view)
      : shape(view.shape.fixed()), at(view.at), where(view.where) {}

  Shape shape;
  const Indices& at;
  const Mask& where;
};

Mask full_mask(const StaticView& view, const Shape& source) {
  return Mask(view.where).require_inside(view.at, source);
}

/// One way to write a view.
struct Form {
  double cost = 0;
  std::function<Value(Builder&, const Value&)> emit;
};

std::optional<Form> as_reshape(const Shape& source, const StaticView& view) {
  if (element_count(source) != element_count(view.shape) || !full_mask(view, source).always() ||
      from_digits(view.at, source) != from_digits(coordinates(view.shape), view.shape)) {
    return std::nullopt;
  }
  return Form{0, [&](Builder& /*builder*/, const Value& x) { return x.reshaped(view.shape); }};
}

/// The axis whose coordinate an index is a multiple of, plus a constant.
std::optional<size_t> only_axis(const Index& index) {
  if (index.multiples().size() != 1) return std::nullopt;
  const Index::Atom& atom = *index.multiples().front().atom;
  if (atom.kind != Index::Atom::Kind::Variable) return std::nullopt;
  return atom.number;
}

std::optional<Form> as_slice_and_pad(const Shape& source, const StaticView& view, int64_t opset) {
  const size_t rank = view.shape.size();
  if (source.size() != rank) return std::nullopt;
  Shape first(rank, 0);
  Shape last = each(view.shape, [](int64_t extent) { return extent - 1; });
  const Mask mask = full_mask(view, source);
  for (const Index& condition : mask.conditions()) {
    const std::optional<size_t> axis = only_axis(condition);
    if (!axis) return std::nullopt;
    if (const int64_t slope = condition.coefficient(*axis); slope > 0) {
      first[*axis] = std::max(first[*axis], ceil_div(-condition.constant(), slope));
    } else {
      last[*axis] = std::min(last[*axis], floor_div(condition.constant(), -slope));
    }
  }
  Shape starts;
  Shape steps;
  Shape counts;
  Shape after;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Index& index = view.at[axis];
    if (view.shape[axis] > 1 && only_axis(index) != axis) return std::nullopt;
    if (view.shape[axis] == 1 && !index.is_constant()) return std::nullopt;
    starts.push_back(index.evaluate(first));
    counts.push_back(last[axis] - first[axis] + 1);
    steps.push_back(counts.back() > 1 ? index.coefficient(axis) : 1);
    after.push_back(view.shape[axis] - 1 - last[axis]);
    if (counts.back() < 1 || (steps.back() != 1 && opset < 10)) return std::nullopt;
  }
  const double cost =
      (counts == source ? 0 : size_of(counts)) + (counts == view.shape ? 0 : size_of(view.shape));
  return Form{cost, [=](Builder& builder, const Value& x) {
                return builder.pad_with_zeros(builder.slice(x, starts, steps, counts), first,
                                              after);
              }};
}

/// Finds `(i + offset) / block` or `% block` in an index.
std::optional<std::pair<int64_t, int64_t>> find_block(const Index& index, const Index& i) {
  using Kind = Index::Atom::Kind;
  for (const auto& [coefficient, atom] : index.multiples()) {
    const bool divides = atom->kind == Kind::Quotient || atom->kind == Kind::Remainder;
    if (divides && (atom->left - i).is_constant()) return {{atom->left.constant(), atom->number}};
  }
  return std::nullopt;
}

/// A permutation of digits. A cropped one, such as part of a depth-to-space, is first widened to
/// whole blocks.
std::optional<Form> as_transpose(const Shape& source, const StaticView& view) {
  Shape wide = view.shape;
  Shape offsets(wide.size(), 0);
  for (size_t axis = 0; axis < wide.size(); ++axis) {
    for (const Index& index : view.at) {
      if (const auto block = find_block(index, Index::variable(axis, view.shape[axis]))) {
        offsets[axis] = block->first;
        wide[axis] = ceil_div(view.shape[axis] + block->first, block->second) * block->second;
      }
    }
  }
  if (element_count(wide) != element_count(source) || !view.where.always()) return std::nullopt;
  Indices narrow = coordinates(wide);
  for (size_t axis = 0; axis < wide.size(); ++axis) narrow[axis] = narrow[axis] - offsets[axis];
  const auto digits = DigitView::of(source, wide, substitute(view.at, narrow), {});
  const std::vector<size_t> carried = carried_digits(digits);
  const auto parts = source_parts(digits, carried);
  if (!parts || parts->size() != carried.size() || !digits.where.always()) return std::nullopt;

  const Shape order = each(carried, [&](size_t digit) {
    return std::ranges::find(*parts, digit, &SourcePart::carried) - parts->begin();
  });
  const Permutation permutation(each(*parts, &SourcePart::extent), order);
  return Form{permutation.cost() + (wide == view.shape ? 0 : size_of(view.shape)),
              [=, &view](Builder& builder, const Value& x) {
                return builder.slice(permutation.emit(builder, x, wide), offsets,
                                     Shape(wide.size(), 1), view.shape);
              }};
}

/// The source as [outer, rows, inner], a Gather of rows, and a Transpose into the output's order.
class GatherPlan {
 public:
  /// The carried digits keep the order that they have in the source, or else that of the output.
  GatherPlan(std::shared_ptr<const DigitView> shared, std::vector<SourcePart> parts,
             bool source_order)
      : view_(std::move(shared)), parts_(std::move(parts)) {
    const DigitView& view = *view_;
    for (size_t digit = 0; digit < view.digits.size(); ++digit) {
      if (view.digits[digit] == 1) continue;
      if (part_of(digit) == std::ssize(parts_)) {
        table_digits_.push_back(static_cast<int64_t>(digit));
      } else if (!source_order) {
        (table_digits_.empty() ? outer_ : inner_).push_back(static_cast<int64_t>(digit));
      }
    }
    for (int64_t part = 0; part < std::ssize(parts_); ++part) {
      if (const std::optional<size_t> digit = parts_[part].carried; !digit) {
        row_parts_.push_back(part);
      } else if (source_order) {
        (row_parts_.empty() ? outer_ : inner_).push_back(static_cast<int64_t>(*digit));
      }
    }
  }

  /// It bears `share` of the work on the source as a whole.
  [[nodiscard]] double cost(double share) const {
    const auto rows = static_cast<double>(element_count(extents(table_digits_)));
    const auto size = static_cast<double>(element_count(view_->digits));
    const auto row_length = static_cast<double>(element_count(extents(inner_)));
    const double zero_row = view_->where.always() ? 0 : size_of(view_->source);
    return share * (before().cost() + zero_row) + size * (1 + 16 / row_length) + rows +
           after().cost();
  }

  Value emit(Builder& builder, const Value& x, const Shape& shape) const {
    const Shape row_extents = each(row_parts_, [&](int64_t part) { return parts_[part].extent; });
    const int64_t rows = element_count(row_extents);
    const int64_t outer = element_count(extents(outer_));
    const int64_t inner = element_count(extents(inner_));
    Value source = before().emit(builder, x, {outer, rows, inner});
    Shape table = row_table(rows);
    if (std::ranges::contains(table, rows)) source = builder.with_zero_row(source, table);
    return after().emit(builder, builder.gather(source, 1, std::move(table)), shape);
  }

 private:
  [[nodiscard]] int64_t part_of(size_t digit) const {
    return std::ranges::find(parts_, digit, &SourcePart::carried) - parts_.begin();
  }

  [[nodiscard]] Shape extents(const Shape& digits) const {
    return each(digits, [&](int64_t digit) { return view_->digits[digit]; });
  }

  [[nodiscard]] Permutation before() const {
    const auto parts = [&](const Shape& digits) {
      return each(digits, [&](int64_t digit) { return part_of(digit); });
    };
    return {each(parts_, &SourcePart::extent), chain(parts(outer_), row_parts_, parts(inner_))};
  }

  [[nodiscard]] Permutation after() const {
    const Shape gathered = chain(outer_, table_digits_, inner_);
    Shape wanted = gathered;
    std::ranges::sort(wanted);
    return {extents(gathered), each(wanted, [&](int64_t digit) {
              return std::ranges::find(gathered, digit) - gathered.begin();
            })};
  }

  /// For each position of the table's digits, the row to read, or `zero_row`.
  [[nodiscard]] Shape row_table(int64_t zero_row) const {
    Shape table;
    Position position(view_->digits.size(), 0);
    for_each_position(extents(table_digits_), [&](const Position& entry) {
      for (size_t i = 0; i < entry.size(); ++i) position[table_digits_[i]] = entry[i];
      if (!view_->where.holds(position)) return table.push_back(zero_row);
      int64_t row = 0;
      for (const int64_t i : row_parts_) {
        const SourcePart& part = parts_[i];
        row =
            row * part.extent + view_->at[part.axis].evaluate(position) / part.stride % part.extent;
      }
      table.push_back(row);
    });
    return table;
  }

  std::shared_ptr<const DigitView> view_;
  std::vector<SourcePart> parts_;
  Shape row_parts_;
  Shape outer_;
  Shape table_digits_;
  Shape inner_;
};

/// A digit that could be carried may be cheaper in the table, if that saves a Transpose.
Form as_gather(const Shape& source, const StaticView& view, double share) {
  constexpr size_t kMaxChoices = 8;
  const auto shared =
      std::make_shared<const DigitView>(DigitView::of(source, view.shape, view.at, view.where));
  const DigitView& digits = *shared;
  std::vector<size_t> carried = carried_digits(digits);
  if (carried.size() > kMaxChoices) carried.erase(carried.begin(), carried.end() - kMaxChoices);
  std::vector<GatherPlan> plans;
  for (size_t subset = 0; subset < size_t{1} << carried.size(); ++subset) {
    std::vector<size_t> chosen;
    for (size_t i = 0; i < carried.size(); ++i) {
      if ((subset >> i & 1) != 0) chosen.push_back(carried[i]);
    }
    if (const auto parts = source_parts(digits, chosen)) {
      for (const bool source_order : {true, false}) {
        plans.emplace_back(shared, *parts, source_order);
      }
    }
  }
  const GatherPlan plan =
      std::ranges::min(plans, {}, [&](const GatherPlan& p) { return p.cost(share); });
  return {plan.cost(share), [=, &view](Builder& builder, const Value& x) {
            return plan.emit(builder, x, view.shape);
          }};
}

/// It refers to `view`.
Form cheapest_form(const Shape& source, const StaticView& view, int64_t opset, bool shared) {
  std::optional<Form> form = as_reshape(source, view);
  if (!form) form = as_slice_and_pad(source, view, opset);
  if (form) return *form;
  const double part = size_of(view.shape) / size_of(source);
  // Overlapping windows hold about twice their share of the source.
  Form gather = as_gather(source, view, shared && part < 1 ? part / 2 : 1);
  form = as_transpose(source, view);
  return form && form->cost <= gather.cost ? *form : gather;
}

}  // namespace

Value export_view(Builder& builder, const Value& x, const View& view, bool shared) {
  return cheapest_form(x.shape, StaticView(view), builder.opset(), shared).emit(builder, x);
}

double view_cost(const Shape& source, const View& view, int64_t opset) {
  return cheapest_form(source, StaticView(view), opset, true).cost;
}

}  // namespace tensormend::onnx_io
