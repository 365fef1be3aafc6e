#pragma once

#include <set>

#include "compiler/tuner/cost_model.h"
#include "compiler/tuner/workload.h"

namespace tensormend::native::tuner {

/// Up to `count` candidates to measure, whose kernels are not among the `known` ones.
///
/// A population of `parents` and fresh samples mutates for a few generations, in which the model
/// picks who breeds. The best of all generations are taken, and one in twenty at random. With a
/// model that is not trained, all are fresh samples.
std::vector<Individual> evolve(const Workload& workload, const Space& space, const CostModel& model,
                               std::span<const Trace> parents, std::set<Digest> known, size_t count,
                               Random& random);

}  // namespace tensormend::native::tuner
