#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnx_io/weights.h"
#include "optimizer/reference/survey.h"
#include "optimizer/report/report.h"
#include "optimizer/search/target_traits.h"
#include "optimizer/selection/decision.h"
#include "optimizer/selection/generalizer.h"

namespace tensormend {

class Validator;

/// A model that a target has accepted.
struct Source {
  onnx_io::Model given;
  onnx_io::Model original;  ///< What results are held to.
  onnx_io::Model start;     ///< What is cleaned up.
  TestInputs inputs;
  size_t fold_bytes = 0;           ///< See `CleanupContext`.
  bool wants_plain_nodes = false;  ///< Functions and fused operators are to be written out.
  bool is_for_plan = false;        ///< The result has no If, and runs on no other ONNX Runtime.
  double max_bytes = 0;            ///< Of the result's file.
};

struct Cleaned {
  onnx_io::Model model;
  std::map<std::string, int> changes;  ///< Of each clean-up.
  std::vector<Rewrite> skips;          ///< The work that it leaves out. See skip/skip_work.h.
  std::vector<Withdrawal> withdrawn;
  std::vector<Feed> padded_feeds;  ///< With which that work varies.
  Distance error;
  std::string fault;  ///< Why the clean-ups were withdrawn. See `Judgement`.
};

/// A model as the search sees it.
struct Imported {
  onnx_io::Import import;
  TargetTraits traits;
  /// For a dynamic model. `import` then has the typical sizes.
  std::shared_ptr<Generalizer> generalizer;
  Survey survey;
  bool searchable = true;
  bool is_original = false;  ///< Without clean-ups and rewrites, its build is the original.
  std::vector<std::string> notes;
};

struct Prepared : Imported {
  const Source& source;
  Cleaned cleaned;
};

/// A decision, with its build if it has been in a race.
struct Finalist {
  Decision decision;
  std::optional<Candidate> built;
};

/// What a target hands over.
struct Delivery {
  Artifact artifact;
  Selection selection;    ///< The one that it has, which may be less than it was given.
  std::string objection;  ///< To the rest.
  std::string cleanup_fault;
  bool out_of_time = false;
  bool is_original = false;  ///< It has nothing of the cleaned model.
  /// What the target alone knows: its race, its error, its notes and the like.
  Report facts;
};

/// All in which `optimize` and `compile` differ.
class Target {
 public:
  Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  /// These two throw InputError for a model that can have no result under the options.
  [[nodiscard]] virtual Source accept(onnx_io::Model model) const = 0;
  virtual Imported import(const Source& source, const onnx_io::Model& cleaned,
                          Validator& validator) const = 0;

  /// The model with a selection's values, as in `onnx_io::splice`, by the quickest means.
  virtual Candidate build(const Imported& imported, const Selection& selection,
                          onnx_io::DerivedWeights& weights) const = 0;
  /// The best form of a decision that the validator accepts, or else of the model without it.
  virtual Delivery deliver(const Prepared& prepared, Finalist finalist,
                           onnx_io::DerivedWeights& weights, Validator& validator) const = 0;
};

}  // namespace tensormend
