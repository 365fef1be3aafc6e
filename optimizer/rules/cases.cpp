#include "optimizer/rules/cases.h"

#include <algorithm>
#include <utility>

namespace tensormend {
namespace {

/// Explores a tree of choices depth first, one path on each run. A run that ends early prunes all
/// the choices that it never came to.
class Trail {
 public:
  size_t choose(size_t options) {
    if (next_ == steps_.size()) steps_.push_back({.options = options});
    return steps_[next_++].taken;
  }

  /// False once all paths have been run.
  bool advance() {
    next_ = 0;
    while (!steps_.empty() && ++steps_.back().taken == steps_.back().options) steps_.pop_back();
    return !steps_.empty();
  }

 private:
  struct Step {
    size_t options;
    size_t taken = 0;
  };
  std::vector<Step> steps_;
  size_t next_ = 0;
};

Shape from_to(int64_t first, int64_t last) {
  Shape all;
  for (int64_t value = first; value <= last; ++value) all.push_back(value);
  return all;
}

/// The values that a rule's enumerated symbols take.
struct Domains {
  Domains(const TextRule& rule, size_t max_rank) {
    for (const Expr& part : parts_of(rule.guards)) {
      if (std::ranges::contains(part.operands(), query::kRank, &Expr::name)) continue;
      for (const Expr& operand : part.operands()) {
        if (operand.is_constant() && operand.number() > 3) in_guards.push_back(operand.number());
      }
    }
    Exprs everything = rule.guards;
    Exprs extents;
    const auto assign = [&](std::span<const Expr> exprs, const Shape& values) {
      for (const std::string& name : symbols_of(exprs)) numbers[name] = values;
    };
    auto axes = static_cast<int64_t>(max_rank);
    for (const Pattern& pattern : rule.patterns) {
      if (pattern.shape) axes = std::max(axes, std::ssize(*pattern.shape));
    }
    for (const Pattern& pattern : rule.patterns) {
      if (pattern.shape) everything = chain(std::move(everything), *pattern.shape);
      if (pattern.shape && pattern.is_variable()) extents = chain(extents, *pattern.shape);
      for (const auto& [name, values] : pattern.attributes) {
        everything = chain(std::move(everything), values);
        if (name == "strides" || name == "dilations") assign(values, widened(3));
        if (name == "groups") assign(values, widened(4));
        if (name == "axis" || name == "axes") assign(values, from_to(0, axes - 1));
      }
    }
    for (const Expr& part : parts_of(everything)) {
      if (part.kind() != Expr::Kind::Query || part.name() != query::kElement) continue;
      assign({&part.operands()[1], 1}, from_to(0, axes - 1));
      indexed.insert(part.operands()[0].name());
    }
    // To enumerate an extent would be to prove the rule for a few sizes only.
    for (const std::string& name : symbols_of(extents)) numbers.erase(name);
  }

  /// A guard may ask for a larger value than any that is usually tried.
  [[nodiscard]] Shape widened(int64_t usual) const {
    std::set<int64_t> values(std::from_range, from_to(1, usual));
    for (const int64_t value : in_guards) values.insert({value, value + 1});
    return {values.begin(), values.end()};
  }

  /// Every list, if the rule looks at single elements of it. Otherwise each value on all axes at
  /// once, and one list in which the axes differ.
  [[nodiscard]] std::vector<Shape> steps(const std::string& name, size_t length) const {
    std::vector<Shape> lists;
    if (indexed.contains(name)) {
      const Shape values = widened(3);
      const Shape space(length, std::ssize(values));
      for (int64_t i = 0; i < element_count(space); ++i) {
        lists.push_back(each(position_at(i, space), [&](int64_t k) { return values[k]; }));
      }
      return lists;
    }
    for (const int64_t value : widened(3)) lists.emplace_back(length, value);
    if (length > 1) lists[2] = length == 2 ? Shape{3, 2} : Shape{3, 2, 1};
    return lists;
  }

  std::set<std::string> indexed;
  std::map<std::string, Shape> numbers;
  Shape in_guards;
};

class Elaborator {
 public:
  Elaborator(const TextRule& rule, const Domains& domains, Given given, size_t max_rank,
             Trail& trail)
      : rule_(rule),
        domains_(domains),
        given_(std::move(given)),
        max_rank_(max_rank),
        trail_(trail) {}

  Case run() {
    for (const Pattern& pattern : rule_.patterns) {
      const SymbolicTensor tensor = build(pattern);
      case_.tensors.push_back(by_name_[pattern.name] = tensor);
      conditions_.push_back(tensor->valid);
    }
    for (const Expr& guard : rule_.guards) conditions_.push_back(resolve(guard));
    case_.condition = all_of(conditions_);
    if (case_.condition.is(0)) throw IrError("a guard or a stated shape never holds");
    for (const size_t i : rule_.left) case_.left.push_back(case_.tensors[i]);
    for (const size_t i : rule_.right) case_.right.push_back(case_.tensors[i]);
    return std::move(case_);
  }

 private:
  SymbolicTensor build(const Pattern& pattern) {
    std::vector<SymbolicTensor> operands;
    for (const size_t i : pattern.operands) operands.push_back(case_.tensors[i]);
    Op op = pattern.op;
    SymbolicAttributes attributes;
    for (const auto& [attribute, name] : pattern.wildcards) {
      if (attribute == "function") {
        op = function(name, std::get<Pointwise>(op).alpha);
      } else {
        attributes[attribute] = list(name, attribute, operands[0]->shape.size());
      }
    }
    for (const auto& [name, values] : pattern.attributes) attributes.emplace(name, resolve(values));
    if (pattern.is_variable()) {
      std::visit([&](auto& leaf) { set_name(leaf, pattern.name); }, op);
      attributes["shape"] = pattern.shape ? resolve(*pattern.shape) : any_shape(pattern.name);
    } else if (std::holds_alternative<View>(op) && !attributes.contains("at")) {
      attributes = slice(operands[0]->shape, std::move(attributes));
    } else if (std::holds_alternative<View>(op)) {
      attributes["shape"] = resolve(pattern.shape.value_or(Exprs{}));
    }
    SymbolicTensor tensor = make_symbolic(op, std::move(operands), std::move(attributes));
    if (pattern.shape) conditions_.push_back(all_equal(resolve(*pattern.shape), tensor->shape));
    return tensor;
  }

  static void set_name(auto& op, const std::string& name) {
    if constexpr (requires { op.name; }) op.name = name;
  }

  /// The value that `name` has in `known`, or else the next of `options`.
  template <class T>
  T settle(std::map<std::string, T>& known, const std::string& name, const std::string& label,
           const std::vector<T>& options) {
    if (!known.contains(name)) {
      if (options.empty()) throw IrError("{} has no value that suits it", name);
      known[name] = options[trail_.choose(options.size())];
    }
    if constexpr (std::same_as<T, Pointwise>) {
      case_.settings[label] = known.at(name).function;
    } else {
      case_.settings[label] = fmt::format("{}", known.at(name));
    }
    return known.at(name);
  }

  Exprs any_shape(const std::string& name) {
    const Shape ranks = from_to(0, static_cast<int64_t>(max_rank_));
    const size_t rank = settle(given_.ranks, name, fmt::format("rank({})", name),
                               std::vector<size_t>(ranks.begin(), ranks.end()));
    case_.total_rank += rank;
    return elements(name, rank);
  }

  static Exprs elements(const std::string& name, size_t count) {
    Exprs all;
    for (size_t i = 0; i < count; ++i) all.push_back(Expr::symbol(fmt::format("{}[{}]", name, i)));
    return all;
  }

  Pointwise function(const std::string& name, std::optional<float> alpha) {
    std::vector<Pointwise> options;
    for (const Function& known : functions()) {
      options.emplace_back(std::string(known.name));
    }
    Pointwise chosen = settle(given_.functions, name, name, options);
    if (alpha) chosen.alpha = alpha;
    chosen.fill_defaults({});
    return chosen;
  }

  Exprs list(const std::string& name, std::string_view attribute, size_t rank) {
    if (lists_.contains(name)) return lists_.at(name);
    if (attribute != "axes" && (rank < 3 || rank > 5)) throw IrError("a window needs 3 to 5 axes");
    const bool padding = attribute == "before" || attribute == "after";
    if (padding && !given_.lists.contains(name)) return lists_[name] = elements(name, rank - 2);
    const Shape values =
        settle(given_.lists, name, name,
               attribute == "axes" ? subsets(rank) : domains_.steps(name, rank - 2));
    return lists_[name] = {values.begin(), values.end()};
  }

  static std::vector<Shape> subsets(size_t rank) {
    std::vector<Shape> all;
    for (size_t bits = 1; bits < size_t{1} << std::min<size_t>(rank, 8); ++bits) {
      Shape& axes = all.emplace_back(from_to(0, static_cast<int64_t>(rank) - 1));
      std::erase_if(axes, [&](int64_t axis) { return (bits >> axis & 1) == 0; });
    }
    return all;
  }

  SymbolicAttributes slice(Exprs shape, SymbolicAttributes given) {
    const auto value = [&](const char* name, const Expr& fallback) {
      return given.try_emplace(name, Exprs{fallback}).first->second.front();
    };
    const size_t axis = axis_of(value("axis", 0), shape.size());
    const Expr start = value("start", 0);
    const Expr count = value("count", shape[axis] - start);
    conditions_.push_back(0 <= start && start + count <= shape[axis]);
    Exprs at = symbolic_coordinates(shape.size());
    at[axis] = at[axis] + start;
    shape[axis] = count;
    return {{"shape", shape}, {"at", at}};
  }

  Exprs resolve(const Exprs& exprs) {
    Exprs all;
    for (const Expr& expr : exprs) all.push_back(resolve(expr));
    return all;
  }

  Expr resolve(const Expr& expr) {
    const std::string& name = expr.name();
    if (expr.kind() == Expr::Kind::Query) return answer(expr);
    if (expr.kind() == Expr::Kind::Symbol) {
      if (given_.numbers.contains(name)) return given_.numbers.at(name);
      if (!domains_.numbers.contains(name)) return expr;
      return settle(given_.numbers, name, name, domains_.numbers.at(name));
    }
    Exprs operands = resolve(expr.operands());
    if (expr.kind() == Expr::Kind::Quotient || expr.kind() == Expr::Kind::Remainder) {
      conditions_.push_back(1 <= operands[1]);
    }
    return with_operands(expr, std::move(operands));
  }

  Expr answer(const Expr& question) {
    const auto subject = [&](size_t i) -> const Exprs& {
      const std::string& name = question.operands()[i].name();
      if (by_name_.contains(name)) return by_name_.at(name)->shape;
      if (!lists_.contains(name)) throw IrError("{} is used before it has a value", name);
      return lists_.at(name);
    };
    const std::string& name = question.name();
    if (name == query::kRank) return std::ssize(subject(0));
    if (name == query::kSameShape) return all_equal(subject(0), subject(1));
    if (name == query::kElement) {
      return subject(0)[axis_of(resolve(question.operands()[1]), subject(0).size())];
    }
    return name == query::kNoGroups ? has_no_groups(case_.tensors)
                                    : has_no_broadcasting(case_.tensors);
  }

  const TextRule& rule_;
  const Domains& domains_;
  Given given_;
  size_t max_rank_;
  Trail& trail_;
  Case case_;
  Exprs conditions_;
  std::map<std::string, SymbolicTensor> by_name_;
  std::map<std::string, Exprs> lists_;
};

}  // namespace

std::set<std::string> Case::symbols() const {
  Exprs all{condition};
  for (const SymbolicTensor& tensor : tensors) {
    for (const auto& [name, values] : tensor->attributes) all = chain(std::move(all), values);
  }
  std::set<std::string> names = symbols_of(all);
  for (const Expr& axis : symbolic_coordinates(kMaxRank)) names.erase(axis.name());
  return names;
}

std::vector<SymbolicTensor> Case::variables() const {
  std::vector<SymbolicTensor> all = tensors;
  std::erase_if(all, [](const SymbolicTensor& tensor) { return tensor->variable() == nullptr; });
  return all;
}

Expr has_no_groups(std::span<const SymbolicTensor> tensors) {
  Exprs conditions;
  for (const SymbolicTensor& node : tensors) {
    if (!node->attributes.contains("groups")) continue;
    conditions.push_back(equal(node->attributes.at("groups").front(), 1));
  }
  return all_of(conditions);
}

Expr has_no_broadcasting(std::span<const SymbolicTensor> tensors) {
  Exprs conditions;
  for (const SymbolicTensor& node : tensors) {
    const bool product = node->as<MatMul>() != nullptr;
    if (!product && node->as<Add>() == nullptr && node->as<Mul>() == nullptr) continue;
    const auto outer = [&](size_t i) {
      const Exprs& shape = node->operands[i]->shape;
      return std::span(shape).first(shape.size() - (product ? 2 : 0));
    };
    conditions.push_back(all_equal(outer(0), outer(1)));
  }
  return all_of(conditions);
}

void for_each_case(const TextRule& rule, const Given& given, size_t max_rank,
                   const std::function<bool(Case)>& visit,
                   const std::function<bool(std::string_view)>& reject) {
  const Domains domains(rule, max_rank);
  Trail trail;
  for (bool more = true; more; more = trail.advance()) {
    Case next;
    try {
      next = Elaborator(rule, domains, given, max_rank, trail).run();
    } catch (const IrError& error) {
      if (reject(error.what())) continue;
      return;
    }
    if (!visit(std::move(next))) return;
  }
}

}  // namespace tensormend
