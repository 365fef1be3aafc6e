#include "mltp/verify/solver.h"

#include <z3++.h>

#include <utility>

namespace tensormend {

struct Solver::Context {
  z3::context z3;
};

namespace {

constexpr unsigned kResourceLimit = 200'000;

/// A set of assumptions, which grows by the range of each variable that is translated.
class Question {
 public:
  Question(z3::context& context, const Mask& given)
      : context_(context), solver_(context, z3::solver::simple()) {
    solver_.set("rlimit", kResourceLimit);
    for (const Index& condition : given.conditions()) solver_.add(translate(condition) >= 0);
  }

  /// With `advanced`, that variable is one greater, and still in its range.
  z3::expr translate(const Index& index, std::optional<size_t> advanced = std::nullopt) {
    z3::expr sum = context_.int_val(index.constant());
    for (const auto& [coefficient, atom] : index.multiples()) {
      sum = sum + context_.int_val(coefficient) * translate(*atom, advanced);
    }
    return sum;
  }

  /// The value of `term` at some point that meets the assumptions.
  std::optional<int64_t> example(const z3::expr& term) {
    if (solver_.check() != z3::sat) return std::nullopt;
    return solver_.get_model().eval(term, true).get_numeral_int64();
  }

  bool proves(const z3::expr& claim) {
    solver_.add(!claim);
    return solver_.check() == z3::unsat;
  }

 private:
  z3::expr translate(const Index::Atom& atom, std::optional<size_t> advanced) {
    using Kind = Index::Atom::Kind;
    switch (atom.kind) {
      case Kind::Variable: {
        z3::expr value = context_.int_const(fmt::format("i{}", atom.number).c_str());
        solver_.add(value >= 0);
        if (advanced && std::cmp_equal(*advanced, atom.number)) value = value + 1;
        solver_.add(value <= context_.int_val(atom.range.max));
        return value;
      }
      case Kind::Quotient:
        return translate(atom.left, advanced) / context_.int_val(atom.number);
      case Kind::Remainder:
        return z3::mod(translate(atom.left, advanced), context_.int_val(atom.number));
      case Kind::Minimum:
        return z3::min(translate(atom.left, advanced), translate(atom.right, advanced));
      case Kind::Maximum:
        return z3::max(translate(atom.left, advanced), translate(atom.right, advanced));
      default:
        throw InternalError("the solver is asked about a dynamic index");
    }
  }

  z3::context& context_;
  z3::solver solver_;
};

}  // namespace

Solver::Solver() = default;
Solver::~Solver() = default;

Solver::Context& Solver::context() {
  if (!context_) context_ = std::make_unique<Context>();
  return *context_;
}

bool Solver::proves_equal(const Index& a, const Index& b, const Mask& given) {
  Question question(context().z3, given);
  return question.proves(question.translate(a) == question.translate(b));
}

std::optional<int64_t> Solver::constant_step(const Index& index, size_t id, const Mask& given) {
  Question question(context().z3, given);
  const z3::expr step = question.translate(index, id) - question.translate(index);
  const int64_t guess = question.example(step).value_or(0);
  if (!question.proves(step == context().z3.int_val(guess))) return std::nullopt;
  return guess;
}

bool Solver::proves_steady(const Index& condition, size_t id, const Mask& given) {
  Question question(context().z3, given);
  return question.proves((question.translate(condition) >= 0) ==
                         (question.translate(condition, id) >= 0));
}

}  // namespace tensormend
