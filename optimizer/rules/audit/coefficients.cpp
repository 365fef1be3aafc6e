#include "optimizer/rules/audit/coefficients.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace tensormend {
namespace {

/// Going past this throws IrError.
constexpr size_t kMaxProducts = 4000;

void require_few(size_t count) {
  if (count > kMaxProducts) throw IrError("there are too many products");
}

struct Factor {
  Digest atom;
  Exprs position;
};

/// coefficient * count * factors, summed over the indices wherever the condition holds.
struct Product {
  Rational coefficient = 1;
  Expr count = 1;
  Expr condition = 1;
  std::vector<Factor> factors;
  Substitution indices;  ///< The extent of each summation index.

  void change(const auto& how) {
    condition = how(condition);
    for (Factor& factor : factors) {
      for (Expr& index : factor.position) index = how(index);
    }
  }
};

using Polynomial = std::vector<Product>;

Polynomial times(const Polynomial& a, const Polynomial& b) {
  require_few(a.size() * b.size());
  Polynomial result;
  for (const auto& [first, second] : std::views::cartesian_product(a, b)) {
    Product& product = result.emplace_back(first);
    product.coefficient = first.coefficient * second.coefficient;
    product.condition = first.condition && second.condition;
    product.factors = chain(first.factors, second.factors);
    product.indices.insert(second.indices.begin(), second.indices.end());
  }
  return result;
}

class Expander {
 public:
  explicit Expander(const SameAtoms& same) : same_(same) {}

  /// One element, at a position inside the tensor.
  Polynomial expand(const SymbolicNode& node, const Exprs& position) {
    if (const auto* literal = node.as<Literal>()) return elements_of(*literal, position);
    if (node.formula.empty()) {
      const Digest atom = same_.contains(node.digest) ? same_.at(node.digest) : node.digest;
      return {{.factors = {{atom, position}}}};
    }
    Polynomial sum;
    for (const SymbolicTerm& term : node.formula) {
      Substitution values;
      Product start;
      for (size_t axis = 0; axis < position.size(); ++axis) {
        values[coordinate(axis).name()] = position[axis];
      }
      for (size_t i = 0; i < term.summed.size(); ++i) {
        require_few(++index_count_ / 16);
        const std::string name = fmt::format("#s{}", index_count_);
        values[summation_index(i).name()] = Expr::symbol(name);
        start.indices[name] = term.summed[i];
      }
      start.condition = substitute(term.mask, values);
      Polynomial products{start};
      for (const auto& [operand, at] : term.factors) {
        products = times(products, expand(*node.operands[operand], substitute(at, values)));
      }
      sum = chain(std::move(sum), products);
      require_few(sum.size());
    }
    return sum;
  }

 private:
  static Polynomial elements_of(const Literal& literal, const Exprs& position) {
    Polynomial sum;
    for (const auto& [offset, value] : std::views::enumerate(literal.values)) {
      const Position at = position_at(offset, literal.shape);
      if (value == 0) continue;
      sum.push_back(
          {.coefficient = value, .condition = all_equal(position, Exprs(at.begin(), at.end()))});
    }
    return sum;
  }

  const SameAtoms& same_;
  size_t index_count_ = 0;
};

/// Where factor number `slot` of the product in question is read.
Expr target(size_t slot, size_t axis) { return Expr::symbol(fmt::format("#t{}.{}", slot, axis)); }

std::vector<std::string> indices_in(const Expr& expr, const Product& product) {
  std::vector<std::string> names(std::from_range, symbols_of(expr));
  std::erase_if(names, [&](const std::string& name) { return !product.indices.contains(name); });
  return names;
}

/// Removes one summation index that a factor's position determines. False if there is none.
bool solve_one_index(Product& product) {
  for (size_t slot = 0; slot < product.factors.size(); ++slot) {
    const Exprs& position = product.factors[slot].position;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const std::vector<std::string> open = indices_in(position[axis], product);
      if (open.size() != 1) continue;
      const std::optional<Expr> value = solve_for(open[0], position[axis], target(slot, axis));
      if (!value) continue;
      const Expr extent = product.indices.extract(open[0]).mapped();
      product.change([&](const Expr& expr) { return substitute(expr, {{open[0], *value}}); });
      product.condition = product.condition && 0 <= *value && *value < extent;
      return true;
    }
  }
  return false;
}

Exprs positions_of(const Product& product) {
  Exprs all;
  for (const Factor& factor : product.factors) all = chain(std::move(all), factor.position);
  return all;
}

/// A question about the extents, such as whether an axis is broadcast, that hides an index.
std::optional<Expr> question_in_the_way(const Product& product) {
  for (const Expr& part : parts_of(positions_of(product))) {
    if (part.kind() == Expr::Kind::Choice && !indices_in(part, product).empty() &&
        indices_in(part.operands()[0], product).empty()) {
      return part.operands()[0];
    }
  }
  return std::nullopt;
}

/// Adds products without summation indices, whose sum is `product`.
void eliminate_sums(Product product, Polynomial& results) {
  while (solve_one_index(product)) continue;
  if (const std::optional<Expr> question = question_in_the_way(product)) {
    for (const int64_t answer : {0, 1}) {
      Product branch = product;
      branch.change(
          [&](const Expr& expr) { return replace(expr, {{question->digest(), answer}}); });
      branch.condition = branch.condition && (answer == 1 ? *question : !*question);
      eliminate_sums(std::move(branch), results);
    }
    return;
  }
  for (const Expr& expr : chain(positions_of(product), Exprs{product.condition})) {
    if (!indices_in(expr, product).empty()) throw IrError("a summation index is not determined");
  }
  // An index that nothing mentions only repeats the product.
  for (const auto& [name, extent] : product.indices) product.count = product.count * extent;
  for (size_t slot = 0; slot < product.factors.size(); ++slot) {
    for (const auto& [axis, index] : std::views::enumerate(product.factors[slot].position)) {
      product.condition = product.condition && equal(index, target(slot, axis));
    }
  }
  results.push_back(std::move(product));
  require_few(results.size());
}

/// Calls `visit` with each way to put the factors of a product in the order of their atoms. Since
/// x[i] * x[j] is x[j] * x[i], a coefficient is the sum over all of them.
void for_each_order(Product product, size_t slot, const auto& visit) {
  if (slot == product.factors.size()) return visit(std::move(product));
  const Digest least =
      std::ranges::min(std::span(product.factors).subspan(slot), {}, &Factor::atom).atom;
  for (size_t other = slot; other < product.factors.size(); ++other) {
    if (product.factors[other].atom != least) continue;
    Product swapped = product;
    std::swap(swapped.factors[slot], swapped.factors[other]);
    for_each_order(std::move(swapped), slot + 1, visit);
  }
}

Expr is_not_zero(const Polynomial& products) {
  int64_t denominator = 1;
  for (const Product& product : products) {
    const int64_t own = product.coefficient.denominator();
    denominator = checked_mul(denominator / std::gcd(denominator, own), own);
  }
  // Most products of one side cancel against the same on the other.
  std::map<Digest, std::pair<Expr, int64_t>> alike;
  for (const Product& product : products) {
    const Expr term = choice(product.condition, product.count, 0);
    int64_t& total = alike.try_emplace(term.digest(), term, 0).first->second.second;
    total = checked_add(total, (product.coefficient * denominator).numerator());
  }
  Exprs terms;
  for (const auto& [term, total] : std::views::values(alike)) terms.push_back(term * total);
  return !equal(sum_of(terms), 0);
}

}  // namespace

std::optional<Expr> coefficients_differ(const SymbolicTensor& a, const SymbolicTensor& b,
                                        const SameAtoms& same) try {
  Exprs position;
  for (size_t axis = 0; axis < a->shape.size(); ++axis) {
    position.push_back(Expr::symbol(fmt::format("#o{}", axis)));
  }
  const Polynomial difference = chain(Expander(same).expand(*a, position),
                                      times(Expander(same).expand(*b, position), {{-1}}));
  std::map<Digest, Polynomial> by_atoms;
  for (const Product& product : difference) {
    for_each_order(product, 0, [&](Product ordered) {
      Digest atoms;
      for (const Factor& factor : ordered.factors) atoms = atoms.then(factor.atom);
      eliminate_sums(std::move(ordered), by_atoms[atoms]);
    });
  }
  Exprs faults;
  for (const auto& [atoms, products] : by_atoms) faults.push_back(is_not_zero(products));
  return inside(position, a->shape) && any_of(faults);
} catch (const IrError&) {
  return std::nullopt;
}

}  // namespace tensormend
