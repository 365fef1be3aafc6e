#include "mutant_generator/contraction.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <ranges>

#include "mltp/build.h"

namespace tensormend::steps {
namespace {

using enum Digit::Kind;

/// `Index::mentions` tells no more apart.
constexpr size_t kMaxDigits = 63;
// In multiply-adds.
constexpr double kPerElement = 4;
constexpr double kPerWeight = 12;

Extents radices_of(const Digits& digits) { return each(digits, &Digit::extent); }

/// Whether a condition holds wherever `bound` is not negative.
bool follows_from(const Index& condition, const Index& bound) {
  return std::ranges::any_of(bound.multiples(), [&](const Index::Multiple& term) {
    if (term.atom->kind != Index::Atom::Kind::Variable) return false;
    const int64_t factor = condition.coefficient(term.atom->number) / term.coefficient;
    return factor > 0 && is_non_negative(condition - bound * factor);
  });
}

/// A variable that `index` divides, and the divisor.
std::optional<std::pair<size_t, int64_t>> first_division(const Index& index) {
  using enum Index::Atom::Kind;
  for (const auto& [coefficient, atom] : index.multiples()) {
    if (atom->kind != Quotient && atom->kind != Remainder) continue;
    if (const auto inner = first_division(atom->left)) return inner;
    const Index& left = atom->left;
    if (left.multiples().size() == 1 && atom_of(left).kind == Variable && left.constant() == 0 &&
        left.multiples().front().coefficient == 1)
      return std::pair(atom_of(left).number, atom->number);
  }
  return std::nullopt;
}

/// A transposed convolution is a plain one, by the flipped kernel, of data with zeros between.
void read_spread_data(Contraction& product, const Window& window, const Indices& variables) {
  Operand& data = product.data;
  Extents spread = data.source->extents;
  const size_t rank = spread.size();
  for (size_t axis = 2; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis - 2];
    if (stride > 1) spread[axis] = as_extent(spread[axis] * stride + (spread[axis] == 1 ? 1 : 0));
  }
  Indices at = coordinates(spread);
  Mask on_grid;
  for (size_t axis = 2; axis < rank; ++axis) {
    on_grid.require_equal(at[axis] % window.strides[axis - 2], 0);
    at[axis] = at[axis] / window.strides[axis - 2];
    const Index& tap = variables[rank + axis - 1];
    product.weights.at[axis] = tap.range().max - tap;
    data.at[axis] = variables[axis] + window.before[axis - 2] -
                    product.weights.at[axis] * window.dilations[axis - 2];
  }
  data.source = view(data.source, spread, at, on_grid);
}

double multiplications_in(const Tensor& program) {
  double count = 0;
  for (const Tensor& node : varying_nodes(program)) {
    if (is_product(*node))
      count += size_of(node->shape) * size_of(node->formula.front().summed.typical());
  }
  return count;
}

double points_of(std::span<const Mix> mixes) {
  return size_of(each(mixes, [](const Mix& mix) { return mix.algorithm->products(); }));
}

}  // namespace

Operand Operand::over(Tensor source, const Axes& axes) {
  return {std::move(source), each(axes, [](const Digits& digits) {
            return from_digits(each(digits, &Digit::index), radices_of(digits));
          })};
}

bool Operand::mentions(const Digit& digit) const {
  const auto has_it = [&](const Index& index) { return index.mentions(digit.id); };
  return std::ranges::any_of(at, has_it) || std::ranges::any_of(where.conditions(), has_it);
}

Operand Operand::substitute(std::span<const Index> values) const {
  return {source, tensormend::substitute(at, values), where.substitute(values)};
}

Operand Operand::composed() const {
  const View* moved = source->as<View>();
  if (moved == nullptr) return *this;
  Operand beneath{source->operands[0], tensormend::substitute(moved->at, at)};
  const Mask bounds = Mask().require_inside(beneath.at, beneath.source->extents);
  Mask all = where;
  all.require_inside(at, source->extents).require(moved->where.substitute(at));
  for (const Index& condition : all.conditions()) {
    if (std::ranges::none_of(bounds.conditions(), std::bind_front(follows_from, condition)))
      beneath.where.require(condition);
  }
  return beneath;
}

Tensor Operand::laid_out(const Axes& axes) const {
  const Extents shape = each(axes, [](const Digits& axis) { return radices_of(axis).product(); });
  Indices values(kMaxDigits);
  for (const auto& [axis, coordinate] : std::views::zip(axes, coordinates(shape))) {
    for (const auto& [digit, value] :
         std::views::zip(axis, to_digits(coordinate, radices_of(axis))))
      values[digit.id] = value;
  }
  const Operand placed = substitute(values);
  return view(source, shape, placed.at, placed.where);
}

Contraction Contraction::of(const Tensor& product) {
  const Term& term = product->formula.front();
  const size_t rank = product->shape.size();
  const size_t filters = product->as<MatMul>() != nullptr ? rank - 1 : 1;
  Contraction result{.data = {product->operands[0], term.factors[0].position},
                     .weights = {product->operands[1], term.factors[1].position},
                     .shape = product->extents};
  for (const Index& coordinate : coordinates(product->extents)) {
    const size_t axis = result.digits.size();
    result.add(product->extents[axis], axis == filters ? Channel : (axis == 0 ? Item : Position),
               false, coordinate);
  }
  for (const Index& extent : term.summed)
    result.add(extent, result.digits.size() == rank ? Channel : Tap, true);
  if (const auto* window = product->as<ConvTranspose>())
    read_spread_data(result, *window, result.meanings);
  if (bias_of(*product)) result.bias = {bias_of(*product), {result.meanings[1]}};
  result.unravel(result.data.at);
  result.unfolded = std::ranges::count_if(varying_nodes(product->operands[0]),
                                          [](const Tensor& node) { return is_product(*node); });
  return result;
}

Digit Contraction::fresh(const Index& extent, Digit::Kind kind, bool summed, Index value) {
  if (meanings.size() == kMaxDigits) throw IrError("a contraction has too many digits");
  const Digit digit{meanings.size(), as_extent(extent), kind, summed, std::move(value)};
  meanings.push_back(digit.index());
  return digit;
}

Digit Contraction::add(const Index& extent, Digit::Kind kind, bool summed, Index value) {
  return digits.emplace_back(fresh(extent, kind, summed, std::move(value)));
}

void Contraction::remove(const Digit& digit) {
  std::erase_if(digits, [id = digit.id](const Digit& other) { return other.id == id; });
}

void Contraction::exchange(const Digit& digit, const Digit& high) {
  *std::ranges::find(digits, digit.id, &Digit::id) = high;
}

Indices Contraction::with(const Digit& digit, const Index& value) const {
  Indices values = meanings;
  values[digit.id] = value;
  return values;
}

void Contraction::replace(const Digit& digit, const Index& value) {
  const Indices values = with(digit, value);
  for (Operand* operand : {&data, &weights, &bias}) *operand = operand->substitute(values);
  for (Index& meaning : meanings) {
    if (meaning.mentions(digit.id)) meaning = meaning.substitute(values);
  }
  remove(digit);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it may be one of the list that changes.
std::pair<Digit, Digit> Contraction::split(Digit digit, int64_t factor, Digit::Kind kind_of_low) {
  const Digit high =
      fresh(ceil_div(digit.extent, factor), digit.kind, digit.summed, digit.value / factor);
  const Digit low = fresh(factor, kind_of_low, digit.summed, digit.value % factor);
  const auto place = std::ranges::find(digits, digit.id, &Digit::id);
  if (kind_of_low == digit.kind) {
    digits.insert(place, {high, low});
  } else {
    digits.insert(place, high);
    digits.push_back(low);
  }
  const Index whole = high.index() * factor + low.index();
  replace(digit, whole);
  if (digit.summed) weights.where.require(digit.extent - 1 - whole);
  return {high, low};
}

void Contraction::unravel(const Indices& indices) {
  for (const Index& index : Indices(indices)) {
    while (const auto division = first_division(index.substitute(meanings))) {
      const Digit digit = *std::ranges::find(digits, division->first, &Digit::id);
      split(digit, division->second, digit.kind);
    }
  }
}

std::vector<Slide> Contraction::slides() const {
  const Digits outputs = rows();
  const Digits taps = terms();
  const Indices all = chain(data.at, data.where.conditions());
  std::vector<Slide> found;
  if (outputs.empty() || taps.empty()) return found;
  for (size_t axis = 0; axis < data.at.size(); ++axis) {
    const auto pace = [&](const Digit& digit) { return data.at[axis].coefficient(digit.id); };
    const Digit output = std::ranges::max(outputs, {}, pace);
    const Digit tap = std::ranges::max(taps, {}, pace);
    if (pace(output) <= 0 || tap.extent.dynamic() ||
        pace(tap) * (tap.extent.fixed() - 1) < pace(output))
      continue;
    const int64_t common = std::gcd(pace(output), pace(tap));
    const Slide slide{output, tap, pace(output) / common, pace(tap) / common, axis};
    const auto agrees = [&](const Index& index) {
      return index.is_affine_in(output.id) && index.is_affine_in(tap.id) &&
             index.coefficient(output.id) * slide.dilation ==
                 index.coefficient(tap.id) * slide.stride;
    };
    const auto has_output = [&](const Index& index) { return index.mentions(output.id); };
    if (std::ranges::all_of(all, agrees) && std::ranges::count_if(data.at, has_output) == 1)
      found.push_back(slide);
  }
  return found;
}

Track Contraction::merge(const Slide& slide, bool trimmed) {
  const auto& [output, tap, stride, dilation, axis] = slide;
  const Index read = output.index() * stride + tap.index() * dilation;
  const int64_t pace = data.at[axis].coefficient(output.id) / stride;
  const Index rest = data.at[axis] - read * pace;
  Index extent = (output.extent - 1) * stride + (tap.extent - 1) * dilation + 1;
  int64_t first = 0;
  if (trimmed && !rest.dynamic() && (pace == 1 || !data.source->dynamic)) {
    first = ceil_div(-rest.range().max, pace);
    extent = ceil_div(data.source->extents[axis] - rest.range().min, pace) - first;
  }
  const Digit position = fresh(extent, Position);
  const auto moved = [&](const Index& index) {
    return index + (position.index() + first - read) * (index.coefficient(output.id) / stride);
  };
  Operand merged{data.source, each(data.at, moved)};
  for (const Index& condition : data.where.conditions()) merged.where.require(moved(condition));
  data = std::move(merged);
  exchange(output, position);
  return {position, first, read - first};
}

Digits Contraction::where(const std::function<bool(const Digit&)>& wanted) const {
  Digits found(std::from_range, digits | std::views::filter(wanted));
  std::ranges::stable_sort(found, {}, &Digit::kind);
  return found;
}

Digits Contraction::groups() const {
  return where(
      [&](const Digit& d) { return !d.summed && data.mentions(d) && weights.mentions(d); });
}

Digits Contraction::rows() const {
  return where(
      [&](const Digit& d) { return !d.summed && data.mentions(d) && !weights.mentions(d); });
}

Digits Contraction::columns() const {
  return where([&](const Digit& d) {
    return !d.summed && !data.mentions(d) && (weights.mentions(d) || bias.mentions(d));
  });
}

Digits Contraction::terms() const {
  return where(
      [&](const Digit& d) { return d.summed && (data.mentions(d) || weights.mentions(d)); });
}

Contraction Contraction::onto(const Digits& kept) const {
  Contraction part{digits, data, weights, {}, {}, radices_of(kept)};
  part.meanings = meanings;
  for (Digit& digit : part.digits) digit.summed = true;
  for (const auto& [digit, coordinate] : std::views::zip(kept, coordinates(part.shape)))
    part.exchange(digit, {digit.id, digit.extent, digit.kind, false, coordinate});
  return part;
}

Tensor Contraction::result_from(Tensor sums, const Axes& axes) const {
  if (bias.source) {
    Axes own = axes;
    for (Digits& axis : own) {
      if (std::ranges::none_of(axis, [&](const Digit& d) { return bias.mentions(d); }))
        axis.clear();
    }
    sums = make(Add{}, {sums, bias.laid_out(own)});
  }
  return finish(view(sums, shape, each(axes, [](const Digits& axis) {
                       return from_digits(each(axis, &Digit::value), radices_of(axis));
                     })));
}

double Contraction::multiplications() const {
  return multiplications_in(data.source) +
         points_of(mixes) * count_of(chain(groups(), rows(), columns(), terms()));
}

double Contraction::cost() const {
  const double points = points_of(mixes);
  const double own = points * count_of(chain(groups(), rows(), columns(), terms()));
  double per_element = kPerElement;
  for (const Mix& mix : mixes) per_element += 0.5 * static_cast<double>(mix.algorithm->products());
  double elements = own / count_of(terms());
  if (!mixes.empty()) {
    Digits stored = where([&](const Digit& d) { return data.mentions(d); });
    for (const Slide& slide : slides())
      std::erase_if(stored, [&](const Digit& d) { return d.id == slide.tap.id; });
    elements += points * count_of(stored);
  }
  for (const Tensor& node : varying_nodes(data.source)) {
    if (!node->operands.empty() && node->as<View>() == nullptr) elements += size_of(node->shape);
  }
  return multiplications_in(data.source) + std::hypot(own, kPerWeight * own / count_of(rows())) +
         per_element * elements;
}

Axes apart(const Digits& digits) {
  return each(digits, [](const Digit& digit) { return Digits{digit}; });
}

double count_of(const Digits& digits) {
  return std::ranges::fold_left(digits, 1.0, [](double count, const Digit& digit) {
    return count * static_cast<double>(digit.extent.typical());
  });
}

}  // namespace tensormend::steps
