#include "mltp/parse.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/scanner.h"
#include "mltp/print.h"

namespace tensormend {
namespace {

constexpr int kMaxNesting = 64;

template <size_t I = 0>
std::optional<Op> find_operator(std::string_view name) {
  if constexpr (I == std::variant_size_v<Op>) {
    return std::nullopt;
  } else {
    using T = std::variant_alternative_t<I, Op>;
    return name == T::kName ? Op(T{}) : find_operator<I + 1>(name);
  }
}

/// Reads the values of attributes. Indices are over the coordinates of `shape`.
class ValueParser {
 public:
  ValueParser(Scanner& scanner, Shape shape) : scanner_(scanner), shape_(std::move(shape)) {}

  void read(int64_t& value) { value = scanner_.integer(); }
  void read(std::optional<float>& value) { value = scanner_.real(); }
  void read(std::string& value) { value = scanner_.name(); }
  void read(Index& value) { value = sum(); }

  void read(Rational& value) {
    const int64_t numerator = scanner_.integer();
    if (scanner_.at(".")) scanner_.fail("a value is a whole number or a fraction, such as 3/2");
    value = {numerator, scanner_.accept("/") ? scanner_.integer() : 1};
  }

  void read(Progression& value) {
    value = {.start = scanner_.integer()};
    if (!scanner_.accept(":")) return;
    const int64_t stop = scanner_.integer();
    const int64_t step = scanner_.accept(":") ? scanner_.integer() : 1;
    if (step < 1 || step > kMaxExtent || stop <= value.start) {
      scanner_.fail("a range must rise, and hold a position");
    }
    value.count = ceil_div(stop - value.start, step);
    value.step = value.count == 1 ? 1 : step;
  }

  void read(Mask& mask) {
    list([&] {
      const Index left = sum();
      if (scanner_.accept(">=")) {
        mask.require(left - sum());
      } else if (scanner_.accept("<=")) {
        mask.require(sum() - left);
      } else if (scanner_.accept("==")) {
        mask.require_equal(left, sum());
      } else if (scanner_.accept(">")) {
        mask.require(left - sum() - 1);
      } else if (scanner_.accept("<")) {
        mask.require(sum() - left - 1);
      } else {
        scanner_.fail("expected one of < <= == >= >");
      }
    });
  }

  template <class T>
  void read(std::vector<T>& values) {
    values.clear();
    list([&] { read(values.emplace_back()); });
  }

 private:
  void list(auto item) {
    scanner_.expect("[");
    if (scanner_.accept("]")) return;
    for (bool more = true; more; more = scanner_.accept(",")) item();
    scanner_.expect("]");
  }

  Index sum() {
    if (++depth_ > kMaxNesting) scanner_.fail("this index is nested too deeply");
    Index value = scanner_.accept("-") ? -product() : product();
    while (true) {
      if (scanner_.accept("+")) {
        value = value + product();
      } else if (scanner_.accept("-")) {
        value = value - product();
      } else {
        --depth_;
        return value;
      }
    }
  }

  Index product() {
    Index value = primary();
    for (int length = 0;; ++length) {
      if (length > kMaxNesting) scanner_.fail("this index is nested too deeply");
      if (scanner_.accept("*")) {
        const Index other = primary();
        value = value.is_constant() ? other * value.constant() : value * constant(other);
      } else if (scanner_.accept("/")) {
        value = value / constant(primary());
      } else if (scanner_.accept("%")) {
        value = value % constant(primary());
      } else {
        return value;
      }
    }
  }

  Index primary() {
    if (scanner_.at_digit()) return scanner_.integer();
    if (scanner_.accept("(")) return closed(sum());
    const size_t start = scanner_.offset();
    const std::string name = scanner_.name();
    if (name == "min" || name == "max") {
      scanner_.expect("(");
      const Index first = sum();
      scanner_.expect(",");
      return closed(name == "min" ? minimum(first, sum()) : maximum(first, sum()));
    }
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (name == fmt::format("i{}", axis)) return Index::variable(axis, shape_[axis]);
    }
    scanner_.fail_at(start, fmt::format("{} is no coordinate of the shape {}", name, shape_));
  }

  Index closed(Index value) {
    scanner_.expect(")");
    return value;
  }

  [[nodiscard]] int64_t constant(const Index& value) const {
    if (!value.is_constant()) scanner_.fail("an index is multiplied and divided by constants only");
    return value.constant();
  }

  Scanner& scanner_;
  Shape shape_;
  int depth_ = 0;
};

class ProgramParser {
 public:
  ProgramParser(std::string_view text, std::string_view file) : scanner_(text, file) {}

  std::vector<Tensor> program() {
    scanner_.accept_version("mltp", kTextVersion);
    Tensor last = statement();
    while (!scanner_.at_end()) {
      if (scanner_.accept_word("return")) return results();
      last = statement();
    }
    return {last};
  }

 private:
  std::vector<Tensor> results() {
    std::vector<Tensor> tensors;
    for (bool more = true; more; more = scanner_.accept(",")) {
      const size_t start = scanner_.offset();
      tensors.push_back(look_up(scanner_.name(), start));
    }
    if (!scanner_.at_end()) scanner_.fail("nothing may follow the return");
    return tensors;
  }

  Tensor statement() {
    const size_t start = scanner_.offset();
    const std::string name = scanner_.name();
    if (defined_.contains(name)) scanner_.fail_at(start, fmt::format("{} is defined twice", name));
    scanner_.expect("=");
    const size_t operator_start = scanner_.offset();
    const std::string operator_name = scanner_.name();
    std::optional<Op> op = blank_operator(operator_name);
    if (!op)
      scanner_.fail_at(operator_start, fmt::format("{} is no operator{}", operator_name,
                                                   hint_for_operator(operator_name)));
    try {
      Tensor tensor = std::visit([&](auto& blank) { return application(blank, name); }, *op);
      return defined_[name] = std::move(tensor);
    } catch (const IrError& error) {
      scanner_.fail_at(operator_start, error.what());
    }
  }

  template <class T>
  Tensor application(T& op, const std::string& name) {
    std::optional<Shape> shape;
    if (scanner_.at("[")) ValueParser(scanner_, {}).read(shape.emplace());
    if constexpr (requires { op.name; }) op.name = name;
    if constexpr (requires { op.shape; }) {
      if (!shape) scanner_.fail(fmt::format("{} needs a shape, such as [1, 3]", T::kName));
      for (const int64_t extent : *shape) {
        if (extent < 1) throw IrError("{} has the shape {}; extents start at 1", T::kName, *shape);
      }
      op.shape = *shape;
    }
    std::vector<Tensor> operands;
    if (scanner_.accept("(") && !scanner_.accept(")")) {
      for (bool more = true; more; more = scanner_.accept(",")) {
        const size_t start = scanner_.offset();
        const std::string word = scanner_.name();
        if (!scanner_.accept("=")) {
          operands.push_back(look_up(word, start));
        } else if (!attribute(op, word, shape.value_or(Shape{}))) {
          scanner_.fail_at(start, fmt::format("{} has no attribute {}", T::kName, word));
        }
      }
      scanner_.expect(")");
    }
    Tensor tensor = make(op, std::move(operands));
    if (shape && *shape != tensor->shape) {
      throw IrError("{} gives the shape {}, not {}", T::kName, tensor->shape, *shape);
    }
    return tensor;
  }

  bool attribute(auto& op, std::string_view wanted, const Shape& shape) {
    bool found = false;
    if constexpr (requires { op.attributes([](auto...) {}); }) {
      op.attributes([&](std::string_view name, auto& value) {
        if (name != wanted) return;
        ValueParser(scanner_, shape).read(value);
        found = true;
      });
    }
    return found;
  }

  [[nodiscard]] Tensor look_up(const std::string& name, size_t offset) const {
    const auto found = defined_.find(name);
    if (found == defined_.end()) scanner_.fail_at(offset, fmt::format("{} is not defined", name));
    return found->second;
  }

  Scanner scanner_;
  std::unordered_map<std::string, Tensor> defined_;
};

}  // namespace

std::optional<Op> blank_operator(std::string_view name) { return find_operator(name); }

std::vector<Rational> parse_values(Scanner& scanner) {
  std::vector<Rational> values;
  ValueParser(scanner, {}).read(values);
  return values;
}

std::vector<Tensor> parse_program(std::string_view text, std::string_view file) {
  return ProgramParser(text, file).program();
}

std::string hint_for_operator(std::string_view word) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const Function& function : functions()) {
    if (std::ranges::equal(word, function.name, {}, lower, lower))
      return fmt::format("; write pointwise(x, function={})", function.name);
  }
  return "";
}

}  // namespace tensormend
