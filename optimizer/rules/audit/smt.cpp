#include "optimizer/rules/audit/smt.h"

#include <z3++.h>

#include <algorithm>

#include "base/shape.h"

namespace tensormend {
namespace {

constexpr unsigned kResourceLimit = 4'000'000;

z3::expr as_condition(const z3::expr& term) { return term.is_bool() ? term : term != 0; }

z3::expr translate_step(z3::context& z3, const Expr& part, const std::vector<z3::expr>& of) {
  switch (part.kind()) {
    case Expr::Kind::Constant:
      return z3.int_val(part.number());
    case Expr::Kind::Symbol:
      return z3.int_const(part.name().c_str());
    case Expr::Kind::Sum:
      return of[0] + of[1];
    case Expr::Kind::Difference:
      return of[0] - of[1];
    case Expr::Kind::Product:
      return of[0] * of[1];
    case Expr::Kind::Quotient:
      return of[0] / of[1];
    case Expr::Kind::Remainder:
      return z3::mod(of[0], of[1]);
    case Expr::Kind::Minimum:
      return z3::min(of[0], of[1]);
    case Expr::Kind::Maximum:
      return z3::max(of[0], of[1]);
    case Expr::Kind::Choice:
      return z3::ite(as_condition(of[0]), of[1], of[2]);
    case Expr::Kind::Equal:
      return of[0] == of[1];
    case Expr::Kind::AtMost:
      return of[0] <= of[1];
    case Expr::Kind::And:
      return as_condition(of[0]) && as_condition(of[1]);
    case Expr::Kind::Or:
      return as_condition(of[0]) || as_condition(of[1]);
    case Expr::Kind::Not:
      return !as_condition(of[0]);
    case Expr::Kind::Query:
      break;
  }
  throw InternalError("the query {} was never answered", part.name());
}

}  // namespace

struct Smt::Context {
  z3::expr translate(const Expr& expr) {
    return fold(expr, terms, [&](const Expr& part, const std::vector<z3::expr>& operands) {
      return translate_step(z3, part, operands);
    });
  }

  z3::solver solver_for(const Expr& condition, const Deadline& deadline) {
    z3::solver solver(z3, z3::solver::simple());
    z3::params limits(z3);
    limits.set("rlimit", kResourceLimit);
    limits.set("timeout", static_cast<unsigned>(std::min(1e3 * deadline.remaining() + 1, 1e9)));
    limits.set("ctrl_c", false);
    solver.set(limits);
    solver.add(as_condition(translate(condition)));
    return solver;
  }

  z3::context z3;
  std::unordered_map<Digest, z3::expr> terms;
  std::unordered_map<Digest, Answer> answers;
};

Smt::Smt(const Deadline& deadline) : deadline_(deadline), context_(std::make_unique<Context>()) {}
Smt::~Smt() = default;

Smt::Answer Smt::satisfiable(const Expr& condition) {
  check_time();
  if (condition.is_constant()) return condition.is(0) ? Answer::No : Answer::Yes;
  const auto [entry, fresh] = context_->answers.try_emplace(condition.digest(), Answer::Unknown);
  if (fresh) {
    const z3::check_result result = context_->solver_for(condition, deadline_).check();
    if (result != z3::unknown) entry->second = result == z3::sat ? Answer::Yes : Answer::No;
    if (result == z3::unknown) check_time();
  }
  return entry->second;
}

std::optional<Substitution> Smt::smallest(const Expr& condition,
                                          const std::set<std::string>& symbols) {
  Exprs magnitudes;
  for (const std::string& name : symbols) magnitudes.push_back(magnitude(Expr::symbol(name)));
  const Expr size = sum_of(magnitudes);

  std::optional<Substitution> best;
  // The least size is in low..high. It is mostly near the bottom, so the probes gallop from there.
  int64_t low = 0;
  int64_t high = 4 * kMaxExtent;
  for (int64_t step = std::ssize(symbols) + 2; low <= high; step *= best ? 1 : 2) {
    check_time();
    const int64_t probe = std::min(best ? (low + high) / 2 : low + step, high);
    z3::solver solver = context_->solver_for(condition && size <= probe, deadline_);
    const z3::check_result result = solver.check();
    if (result == z3::unknown) break;
    if (result == z3::unsat) {
      low = probe + 1;
      continue;
    }
    const auto value = [model = solver.get_model(), this](const Expr& expr) {
      return model.eval(context_->translate(expr), true).get_numeral_int64();
    };
    best.emplace();
    for (const std::string& name : symbols) best->emplace(name, value(Expr::symbol(name)));
    high = value(size) - 1;
  }
  return best;
}

}  // namespace tensormend
