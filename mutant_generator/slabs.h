#pragma once

#include <vector>

#include "mutant_generator/generator.h"

namespace tensormend {

/// A program that ends in a view, computed in slabs whose inner tensors fit in a cache:
///
///     view(f(x))  becomes  view(concat(f on the first rows, f on the next rows, ...))
///
/// It pays where `f` makes several light passes over large tensors, as Toom-Cook's transforms do.
std::vector<Mutant> slabs(const Tensor& piece);

}  // namespace tensormend
