#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "compiler/codegen/scopes.h"
#include "compiler/codegen/shared_sums.h"

namespace tensormend::native {

/// The target's prelude defines INFINITY and NAN.
std::string literal(float value);
std::string_view c_type(ElementType type);

/// Prints the loops of a nest within its parallel ones, in C or a language like it. A target adds
/// how memory is read and written. Buffer n is the pointer `bn`, and variable n is `in`.
///
/// An *instance* is one iteration of the unrolled loops, as values for all variables.
class NestPrinter {
 public:
  NestPrinter(const NestPrinter&) = delete;
  NestPrinter& operator=(const NestPrinter&) = delete;
  virtual ~NestPrinter() = default;

  std::string print();

 protected:
  NestPrinter(Nest printed, std::span<const Parameter> parameters, std::string_view number_type,
              std::string_view index_type)
      : nest(std::move(printed)),
        scopes(index_type),
        parameters_(parameters),
        number_type_(number_type) {}

  // Those that return text give an expression of the number type. Accesses are the nest's own, for
  // the target to place in the instance.
  [[nodiscard]] virtual std::string constant(float value) const = 0;
  /// A scalar, by which a number can be multiplied.
  [[nodiscard]] virtual std::string coefficient(double value) const {
    return literal(static_cast<float>(value));
  }
  virtual std::string count(const Index& index) = 0;  ///< It is in the instance.
  virtual std::string load(const Access& access) = 0;
  virtual std::string look_up(const Lookup& lookup) = 0;
  /// The reduction of `sum` over a vector loop that reduces.
  virtual std::string across_lanes(const std::string& sum) = 0;
  virtual void store(const std::string& value) = 0;
  /// Here and below the arguments are in the instance.
  virtual std::string select(const Mask& where, const std::string& then,
                             const std::string& otherwise);
  virtual void prefetch(const Access& /*access*/) {}

  /// A name for a number.
  std::string define(const std::string& value);
  /// One element, or zero where the mask fails. `further` is added to its offset.
  std::string element(const Access& access, std::string_view further = "");
  /// What a lookup adds to its table's offset.
  std::string row_of(const Lookup& lookup);
  /// Adds a statement that runs where the mask holds.
  void add_where(const Mask& where, const std::string& statement);
  [[nodiscard]] ElementType type_of(const Access& access) const {
    return parameters_[access.buffer].type;
  }
  /// Whether it is a dot product's data.
  [[nodiscard]] bool reads_bundles(const Access& access) const {
    return nest.is_dot() && in_term_ && type_of(access) == ElementType::Uint8;
  }
  /// Whether its elements must be converted one by one.
  [[nodiscard]] bool converts(const Access& access) const {
    return type_of(access) != (nest.integer ? ElementType::Int64 : ElementType::Float);
  }

  const Nest nest;
  Scopes scopes;
  Indices instance;

 private:
  using Names = std::vector<std::string>;

  /// Opens those of the serial loops that `wanted` takes.
  void open(const std::function<bool(const Loop&)>& wanted);
  [[nodiscard]] std::vector<Indices> instances(Indices values, bool reducing) const;
  Names reduce(std::span<const Indices> tile, const Names& starts);
  Names reduce_in_parts(std::span<const Indices> tile);
  [[nodiscard]] bool carries(const Loop& loop) const;
  std::string evaluate(const Expr& root, const Indices& values);
  std::string evaluate(const Expr& node);
  std::string applied(const Call& op, std::span<const Expr> operands);
  std::string combined(const Combination& op, std::span<const Expr> operands);
  std::string summed(SharedSums::Sum sum, const Names& variables);
  std::string chosen(const Choose& op, std::span<const Expr> operands);

  std::span<const Parameter> parameters_;
  std::string_view number_type_;
  std::vector<Loop> carrying_ = nest.carrying_loops();
  bool in_term_ = false;
  std::string accumulated_;
  std::unordered_map<Expr, std::string> evaluated_;  // in this instance
  std::unordered_map<const std::vector<double>*, SharedSums> shared_sums_;
};

}  // namespace tensormend::native
