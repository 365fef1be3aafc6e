#pragma once

#include "compiler/passes/row_groups.h"

namespace tensormend::native {

/// A row group whose stages read each other in any pattern, with the graph's own stages in it.
struct StageGraph {
  RowGroup group;
  std::vector<const Stage*> members;
};

/// Computes stages within the outer loops of their last reader, as Halide's `compute_at` does. A
/// stage joins if nothing outside reads its value, and each row of that is read by the same row:
///
///     scores -> maximum -> powers -> sum -> weights -> weights x values
///        |___________________|  |______________|
///
/// So attention becomes one kernel for each head and block of queries, and a norm one for each
/// block of tokens, however they are spelled. A product with a weight never joins, since each block
/// would read all of it. A group has a reduction before its last stage.
std::vector<StageGraph> find_stage_graphs(Graph& graph);

/// The stages from `begin` up to `end` of such a group, as a group of their own.
RowGroup part_of(const RowGroup& group, size_t begin, size_t end);

}  // namespace tensormend::native
