#include <ranges>

#include "mltp/build.h"
#include "mutant_generator/generator.h"
#include "tests/support/generators.h"

namespace tensormend::test {
namespace {

Tensor fresh_weight(const Tensor& reader, const Shape& shape) {
  return weight(fmt::format("w{}_{}", post_order(reader).size(), shape.size()), shape);
}

/// A product of x, or now and then one of its mutants, or one of those in turn.
Tensor perhaps_mutated(const Op& op, const Tensor& x, const Shape& kernel, int64_t filters) {
  const Tensor variable = input("operand", x->extents);
  Mutant mutant{.program =
                    make(op, {variable, fresh_weight(x, kernel), fresh_weight(x, {filters})})};
  for (int64_t round = 0, rounds = *rc::gen::element<int64_t>(0, 1, 1, 2); round < rounds;
       ++round) {
    std::vector<Mutant> mutants =
        round == 0 ? generate_mutants(mutant.program) : mutate_again(mutant);
    // Larger tiles round too badly for the test's tolerance.
    std::erase_if(mutants, [](const Mutant& one) {
      return one.parameters.find_first_of("5678") != std::string::npos;
    });
    if (!mutants.empty()) mutant = mutants[pick(0, std::ssize(mutants) - 1)];
  }
  return substitute(mutant.program, variable, x);
}

Tensor dynamic_conv(const Tensor& x) {
  const size_t axes = x->shape.size() - 2;
  const int64_t channels = x->shape[1];
  const int64_t groups = pick(0, 3) == 0 ? channels : 1;
  const int64_t filters = groups > 1 ? channels : *rc::gen::element<int64_t>(1, 4, 8, 9, 20);
  const int64_t stride = pick(0, 3) == 0 ? 2 : 1;
  const Window window{.strides = Shape(axes, stride),
                      .dilations = Shape(axes, stride == 1 && pick(0, 3) == 0 ? 2 : 1),
                      .before = Shape(axes, pick(0, 2)),
                      .after = Shape(axes, pick(0, 1)),
                      .groups = groups};
  return perhaps_mutated(
      Conv{window}, x, chain(Shape{filters, channels / groups}, Shape(axes, pick(1, 3))), filters);
}

Tensor dynamic_layer(const Tensor& x) {
  const size_t rank = x->shape.size();
  const auto axis = static_cast<size_t>(pick(2, static_cast<int64_t>(rank) - 1));
  switch (pick(0, 9)) {
    case 0:
      return perhaps_mutated(
          ConvTranspose{{.strides = Shape(rank - 2, 2), .before = Shape(rank - 2, pick(0, 1))}}, x,
          chain(Shape{x->shape[1], 4}, Shape(rank - 2, pick(2, 4))), 4);
    case 1:
      return make(Add{}, {x, make(Pointwise{"Relu"}, {x})});
    case 2:
      return narrow(x, axis, pick(-2, 2), x->extents[axis] + pick(-2, 2));
    case 3:
      return make(Concat{pick(0, 2) == 0 ? 1 : static_cast<int64_t>(axis)},
                  {x, make(Pointwise{"Tanh"}, {x})});
    case 4:
      return make(Mul{}, {x, make(Sum{{static_cast<int64_t>(axis)}}, {x})});
    case 5: {
      // Attention without its softmax, over all positions.
      const Tensor rows = reshape(x, {x->extents[0], x->extents[1], spatial(x->extents).product()});
      const Tensor scores = make(MatMul{}, {transpose(rows, {0, 2, 1}), rows});
      return reshape(make(MatMul{}, {rows, scores}), x->extents);
    }
    default:
      return dynamic_conv(x);
  }
}

}  // namespace

Tensor random_dynamic_network() {
  Indices extents{Index::symbol(0, pick(1, 2)), *rc::gen::element<int64_t>(1, 3, 8, 17)};
  for (int64_t axes = pick(1, 2); axes > 0; --axes)
    extents.push_back(Index::symbol(extents.size(), pick(6, 24)));
  Tensor x = input("x", extents);
  for (int64_t layers = pick(1, 3); layers > 0; --layers) {
    try {
      if (Tensor next = dynamic_layer(x); size_of(spatial(next->shape)) < 1500) x = std::move(next);
    } catch (const IrError&) {
      continue;  // The image is too small for that layer.
    }
  }
  // A result that is all padding would make any rounding an infinite relative error.
  return make(Add{}, {x, weight("offset", {1})});
}

Binding random_sizes(const Tensor& program) {
  Binding sizes;
  for (const Index& symbol : free_symbols(program))
    sizes[symbol] =
        pick(0, 11) == 0 ? 0 : pick(1, symbol.typical() < 3 || pick(0, 1) == 0 ? 3 : 19);
  return sizes;
}

}  // namespace tensormend::test
