#include "optimizer/targets/native/delivery.h"

#include <algorithm>

#include "onnx_io/symbolic_import.h"
#include "optimizer/check_error.h"
#include "optimizer/targets/native/partition.h"
#include "optimizer/targets/native/plan_facts.h"
#include "optimizer/targets/ort/ort_target.h"

namespace tensormend::native {
namespace {

/// One that is no plan can always be the user's own model, with a library that does nothing.
bool is_plan(const Attempt& attempt) {
  return std::holds_alternative<Plan>(attempt.candidate.artifact);
}

class Planner : Toolchain {
 public:
  Planner(const Toolchain& toolchain, KernelBuilder& builder, const Prepared& prepared,
          Validator& validator)
      : Toolchain(toolchain), prepared_(prepared), validator_(validator), builder_(builder) {}

  Delivery deliver(const Decision& decision) && {
    Attempt best = measurer.has_device() ? checked(decision) : unmeasured();
    if (!remote_ && best.judged.pace == Pace::Slower) best = giving_back(std::move(best));
    best.candidate.runner.reset();
    Delivery delivery{
        .selection = best.selection,
        .objection = best.objection,
        .out_of_time = out_of_time_,
        .is_original = !best.has_kernels && (is_plan(best) || prepared_.cleaned.skips.empty()),
        .facts = facts_of(best, *this, prepared_, validator_)};
    Report& facts = delivery.facts;
    facts.notes = chain(builder_.notes, facts.notes);
    facts.tuning = builder_.tuning_report;
    facts.tuning.kernels = best.tuned_kernels;
    delivery.artifact = builder_.finished(std::move(best), facts);
    return delivery;
  }

 private:
  Attempt against_original(Attempt attempt) {
    Candidate* original = validator_.can_time() ? &validator_.original() : nullptr;
    // A plan that is the original needs no race.
    if (original != nullptr && !attempt.has_kernels && !validator_.has_time_for_another())
      original = &attempt.candidate;
    attempt.judged = validator_.judge(attempt.candidate, original,
                                      attempt.has_kernels ? Allowance::Plan : Allowance::Original,
                                      Stakes::Final);
    return attempt;
  }

  /// Another machine has no ONNX Runtime, so there rewrites race the plan without them.
  Attempt against_plain(const Selection& selection, Variants variants) {
    std::vector<Attempt> attempts = builder_.built(
        selection.empty() ? std::vector{selection} : std::vector{Selection(), selection}, variants);
    Attempt& plain = attempts.front();
    Attempt& last = attempts.back();
    last.judged =
        validator_.judge(last.candidate, &plain.candidate, Allowance::Plan, Stakes::Final);
    if (selection.empty() || last.judged.pace == Pace::Faster) return std::move(last);
    plain.objection = last.judged.close_enough() ? "the whole model is no faster with it"
                                                 : "with it the model " + last.judged.fault;
    plain.judged =
        validator_.judge(plain.candidate, &plain.candidate, Allowance::Plan, Stakes::Final);
    return std::move(plain);
  }

  Attempt judged(const Selection& selection, Variants variants) {
    if (remote_) return against_plain(selection, variants);
    return against_original(variants == Variants::All ? builder_.fastest(selection)
                                                      : builder_.built_one(selection, variants));
  }

  /// The first that passes its check.
  Attempt checked(const Decision& decision) {
    if (!validator_.can_check())
      return on_ort("no kernel could be checked: " + validator_.obstacle());
    const Selection& selection = decision.selection;
    Attempt last;
    const auto passes = [&](const auto& attempt) {
      try {
        last = attempt();
      } catch (const OutOfTime&) {
        out_of_time_ = true;
        return false;
      }
      return last.judged.close_enough();
    };
    if (passes([&] {
          return remote_ ? judged(selection, Variants::All)
                         : against_original(builder_.best_of(builder_.narrowed(decision)));
        }))
      return last;
    if (!out_of_time_ && !remote_ && backend.falls_back) {
      bool settled = true;
      const bool mended = passes([&] {
        Disagreements found =
            settle_disagreements(builder_.import, std::bind_front(&KernelBuilder::draft, &builder_),
                                 validator_, context.budget.until(Phase::Validation));
        settled = found.settled;
        builder_.notes.append_range(found.notes);
        return found.notes.empty() ? std::move(last) : judged(selection, Variants::All);
      });
      if (mended) return last;
      if (!settled && validator_.passes_as_deployed()) return on_ort("in parts it fails its check");
    }
    if (passes([&] { return judged(selection, Variants::Default); })) {
      if (!out_of_time_) {
        builder_.notes.emplace_back(
            "The result has its default kernels, since the fastest ones fail its check.");
      }
      return last;
    }
    const std::string objection = out_of_time_ ? "its kernels were not compiled in time"
                                               : "with it the model " + last.judged.fault;
    if (!selection.empty() && passes([&] { return judged({}, Variants::Default); })) {
      last.objection = objection;
      return last;
    }
    if (out_of_time_)
      return on_ort(
          "its kernels were not compiled within the time limit; a second run gets further");
    if (is_plan(last)) reject(last.judged);
    return on_ort("with kernels it " + last.judged.fault);
  }

  [[noreturn]] void reject(const Judgement& judged) const {
    if (!judged.failure.empty()) {
      throw InputError(
          "the model can have no plan, since a part of it fails alone, as it does if an output's "
          "shape depends on data: {}",
          judged.failure);
    }
    throw CheckError(
        "no plan is written: its output {:?} has an error of {:.1e}, which --tolerance does not "
        "allow",
        builder_.import.model.graph.outputs.at(judged.error.output).name, judged.error.severity());
  }

  Attempt whole_on_ort(const std::string& reason) {
    Attempt attempt = builder_.without_kernels();
    attempt.objection = reason;
    if (!validator_.can_check()) return attempt;

    attempt = against_original(std::move(attempt));
    if (is_plan(attempt) && !attempt.judged.close_enough()) reject(attempt.judged);
    return attempt;
  }

  Attempt on_ort(const std::string& reason) {
    builder_.notes.push_back(fmt::format("{}, since {}.", kWholeOnOrt, reason));
    return whole_on_ort(reason);
  }

  /// The plan with its losing products given back to ONNX Runtime, if it then does not lose.
  std::optional<Attempt> without_losers(const Selection& selection) try {
    const TargetTraits on_ort = ort_traits(context.runtime);
    const onnx_io::Import typical = at_typical_sizes(builder_.import);
    CostCache own(typical, prepared_.traits, measurer);
    CostCache theirs(typical, on_ort, measurer);
    std::vector<size_t> losers = losing_products(own, theirs, context.budget.until(Phase::Kernels));
    for (const Rewrite& rewrite : selection.rewrites()) {
      std::erase_if(losers, [&](size_t node) {
        return std::ranges::contains(rewrite.nodes,
                                     node_names(builder_.import, {&node, 1}).front());
      });
    }
    if (losers.empty() || !validator_.has_time_for_another()) return std::nullopt;
    leave_to_ort(builder_.import, losers);
    Attempt mixed = against_original(builder_.built_one(selection, Variants::All, false));
    if (!mixed.judged.close_enough() || mixed.judged.pace == Pace::Slower) return std::nullopt;
    builder_.notes.push_back(fmt::format("ONNX Runtime runs {}, which is faster there.",
                                         describe_nodes(builder_.import, losers)));
    return mixed;
  } catch (const OutOfTime&) {
    return std::nullopt;
  }

  /// The kernels alone, if those are faster. Drafts have no plain path, so no race before the last
  /// shows what it costs if the model's usual data takes that.
  std::optional<Attempt> without_rewrites(const Attempt& own) try {
    if (own.selection.empty() || !validator_.has_time_for_another()) return std::nullopt;
    Attempt plain = judged({}, Variants::All);
    const auto speedup = [](const Attempt& one) {
      return one.judged.race.value_or(Race()).speedup;
    };
    if (!plain.judged.close_enough() || speedup(plain) <= speedup(own)) return std::nullopt;
    plain.objection = "the whole model is slower with it";
    return plain;
  } catch (const OutOfTime&) {
    return std::nullopt;
  }

  /// For a plan that is slower than the original. ONNX Runtime's optimizations may get the model
  /// wrong, and then there is nothing to give back to.
  Attempt giving_back(Attempt own) {
    if (!backend.falls_back || !own.has_kernels || !validator_.passes_as_deployed()) return own;
    if (std::optional<Attempt> plain = without_rewrites(own)) own = std::move(*plain);
    if (own.judged.pace != Pace::Slower) return own;
    if (is_plan(own) && builder_.import.dynamic()) {
      builder_.notes.emplace_back(
          "The kernels are slower than ONNX Runtime. They stay, since only they let a plan take "
          "each shape; a library or --fix-shapes would give the work back.");
      return own;
    }
    onnx_io::Import whole = builder_.import;
    if (std::optional<Attempt> mixed = without_losers(own.selection)) {
      mixed->objection = own.objection;
      return std::move(*mixed);
    }
    builder_.import = std::move(whole);
    Attempt theirs = whole_on_ort("the kernels are slower than ONNX Runtime even with it");
    // Any plan copies its inputs, which ONNX Runtime alone does not.
    const double reached = own.judged.race.value_or(Race()).speedup;
    const Race race = theirs.judged.race.value_or(Race());
    if (race.speedup + race.noise < reached) return own;
    builder_.notes.push_back(fmt::format(
        "{}, since generated kernels reach only {:.2f}x of its speed.{}", kWholeOnOrt, reached,
        measurer.steady()
            ? ""
            : " The machine was busy, which slows them more; compile again when it is not."));
    return theirs;
  }

  Attempt unmeasured() {
    Attempt attempt = builder_.built_one({}, Variants::Default);
    attempt.core.unmeasured = true;
    builder_.notes.emplace_back(
        "The plan is neither measured nor checked, since its GPU is only described. So no rewrite "
        "was tried. On the GPU `tensormend bench` checks it, and --export-jobs tunes for it from "
        "here.");
    return attempt;
  }

  const Prepared& prepared_;
  Validator& validator_;
  KernelBuilder& builder_;
  bool remote_ = !deployment.jobs.empty();
  bool out_of_time_ = false;
};

}  // namespace

Delivery deliver_kernels(const Toolchain& toolchain, KernelBuilder& builder,
                         const Prepared& prepared, const Decision& decision, Validator& validator) {
  return Planner(toolchain, builder, prepared, validator).deliver(decision);
}

}  // namespace tensormend::native
