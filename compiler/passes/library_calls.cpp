#include "compiler/passes/library_calls.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "mltp/build.h"

namespace tensormend::native {
namespace {

/// A `Strided` whose numbers may have symbols.
struct Placed {
  size_t buffer = 0;
  Indices shape;
  Indices strides;
  Index offset;
};

/// Where a library finds an operand, and the nest that puts it there.
struct Placing {
  Placed tensor;
  std::optional<Nest> nest;
};

/// A form before it has sizes.
struct Draft {
  Placed data;
  Placed weights;
  Placed bias;
  Placed residual;
  Placed result;
  bool relu = false;
  std::vector<Nest> copies;
  std::optional<Nest> epilogue;

  [[nodiscard]] bool fuses() const {
    return relu || !bias.shape.empty() || !residual.shape.empty();
  }
};

/// The summands of an expression, in any order.
std::vector<Expr> summands_of(const Expr& sum) {
  if (!sum->calls("Add")) return {sum};
  return chain(summands_of(sum->operands[0]), summands_of(sum->operands[1]));
}

class Former {
 public:
  Former(const Stage& stage, std::vector<Value>& values, const Library& library)
      : stage_(stage), product_(*stage.product), values_(values), library_(library) {
    const Window* window = product_.as<Conv>();
    call_.transposed = product_.as<ConvTranspose>() != nullptr;
    if (call_.transposed) window = product_.as<ConvTranspose>();
    if (window == nullptr) return;
    call_.strides = window->strides;
    call_.dilations = window->dilations;
    call_.before = window->before;
    call_.after = window->after;
    call_.groups = window->groups;
  }

  /// The fewest launches first.
  std::vector<Draft> drafts() {
    std::vector<Draft> all;
    const std::vector<Placing> data = placings(0);
    const std::vector<Placing> weights = placings(1);
    const std::vector<Draft> ends = endings();
    for (const auto& [first, second, ending] : std::views::cartesian_product(data, weights, ends)) {
      Draft& draft = all.emplace_back(ending);
      draft.data = first.tensor;
      draft.weights = second.tensor;
      for (const std::optional<Nest>& copy : {first.nest, second.nest}) {
        if (copy) draft.copies.push_back(*copy);
      }
    }
    std::ranges::stable_sort(
        all, {}, [](const Draft& draft) { return draft.copies.size() + (draft.epilogue ? 1 : 0); });
    return all;
  }

  /// It has no call if the library declines it.
  [[nodiscard]] LibraryForm form_of(const Draft& draft) const {
    LibraryForm form{.copies = draft.copies, .epilogue = draft.epilogue};
    LibraryCall call = call_;
    call.relu = draft.relu;
    for (const auto& [tensor, placed] : std::views::zip(tensors_of(call), tensors_of(draft))) {
      *tensor = {placed->buffer, each(placed->shape, &Index::typical),
                 each(placed->strides, &Index::typical), placed->offset.typical()};
      if (!placed->shape.empty())
        form.sizes.append_range(chain(placed->shape, placed->strides, Indices{placed->offset}));
    }
    if (std::ranges::none_of(form.sizes, &Index::dynamic)) form.sizes.clear();
    if (form.sizes.empty() || !library_.engines(at_other_sizes(call, form.sizes)).empty())
      form.calls = library_.engines(call);
    return form;
  }

 private:
  /// A typical extent of 1 hides the strides of its axis, so a dynamic call must suit these too.
  static LibraryCall at_other_sizes(LibraryCall call, const Indices& sizes) {
    Binding others;
    for (const Index& size : sizes) {
      for (const Index& symbol : free_symbols(size)) others[symbol] = 2 * symbol.typical();
    }
    for (const auto& [number, size] : std::views::zip(sizes_of(call), sizes))
      *number = size.bind(others).typical();
    return call;
  }

  /// The tensor that an access touches, if its offset is affine in the coordinates of `shape`.
  [[nodiscard]] std::optional<Placed> placed(const Access& access, const Extents& shape) const {
    constexpr int64_t kAlignedFloats = 4;
    const Value& value = values_[access.buffer];
    if (!access.where.always() || value.layout.step != 1 || value.type != ElementType::Float)
      return std::nullopt;
    if (value.extents == shape && access.at == coordinates(shape))
      return Placed{access.buffer, shape, value.steps()};
    const Index offset = value.offset(access.at);
    Placed tensor{access.buffer, shape, {}, offset.offset()};
    Index affine = tensor.offset;
    for (const auto& [axis, coordinate] : std::views::enumerate(coordinates(shape))) {
      const Index stride = offset.slope(axis).value_or(-1);
      if (stride.typical() < 0) return std::nullopt;
      affine = affine + coordinate * tensor.strides.emplace_back(stride);
    }
    // cuDNN would decline it at some sizes only.
    const bool drifts =
        call_.convolves() && tensor.offset.dynamic() && tensor.offset % kAlignedFloats != 0;
    return library_.leads && affine == offset && !drifts ? std::optional(tensor) : std::nullopt;
  }

  /// A new value, in the library's favourite layout.
  Placed scratch(const Extents& shape) {
    const size_t inner = call_.convolves() && library_.channels_last ? 1 : shape.size() - 1;
    values_.push_back({.extents = shape, .layout = {.inner = inner, .dense = true}});
    return {values_.size() - 1, shape, values_.back().steps()};
  }

  Placed constant(const Tensor& program) {
    values_.push_back({.extents = program->extents, .program = program});
    return {values_.size() - 1, program->extents, program->extents.strides()};
  }

  Placed with_channels_last(const Tensor& weights) {
    Shape order(weights->shape.size());
    std::ranges::iota(order, 0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    Placed tensor = constant(transpose(weights, order));
    std::rotate(tensor.strides.begin() + 1, tensor.strides.end() - 1, tensor.strides.end());
    tensor.shape = weights->extents;
    return tensor;
  }

  std::vector<Placing> placings(size_t i) {
    const Tensor& operand = product_.operands[i];
    const Extents& shape = operand->extents;
    const Expr& element = stage_.operands[i];
    if (!library_.leads && (i == 1 ? !operand->constant : shape.size() != product_.shape.size())) {
      return {};
    }
    std::vector<Placing> all;
    if (library_.leads && library_.channels_last && call_.convolves() && operand->constant) {
      all.push_back({with_channels_last(operand)});
    } else if (const auto* read = element->as<Load>()) {
      if (const auto tensor = placed(read->access, shape)) all.push_back({*tensor});
    }
    if (library_.leads) {
      const Placed copy = scratch(shape);
      Nest nest = Nest::over(copy.buffer, shape);
      nest.value = element;
      all.push_back({copy, nest});
    }
    for (auto& [tensor, nest] : all) {
      const size_t missing = product_.shape.size() - shape.size();
      tensor.shape = chain(Indices(missing, 1), tensor.shape);
      tensor.strides = chain(Indices(missing, shape.product()), tensor.strides);
    }
    return all;
  }

  /// Moves the stage's bias, residual and Relu into the call. False if more is left.
  bool take_epilogue(Draft& draft) {
    const Extents& shape = product_.extents;
    const size_t axis = call_.convolves() ? 1 : shape.size() - 1;
    const Extents filters{shape[axis]};
    const Expr& value = stage_.nest.value;
    draft.relu = value->calls("Relu");
    std::vector<Expr> summands = summands_of(draft.relu ? value->operands[0] : value);
    const auto is_product = [](const Expr& node) { return node->as<Accumulated>() != nullptr; };
    if (std::erase_if(summands, is_product) != 1) return false;
    for (const Expr& summand : summands) {
      if (summand->as<Load>() == nullptr) return false;
      const Access& access = summand->as<Load>()->access;
      if (draft.bias.shape.empty() && access.where.always() &&
          values_[access.buffer].type == ElementType::Float &&
          values_[access.buffer].extents == filters && access.at[0] == coordinates(shape)[axis]) {
        draft.bias = {access.buffer, filters};
        continue;
      }
      const std::optional<Placed> residual = placed(access, shape);
      if (!residual || !draft.residual.shape.empty()) return false;
      draft.residual = *residual;
    }
    // cuDNN fuses nothing without a bias.
    if (call_.convolves() && draft.bias.shape.empty() && draft.fuses())
      draft.bias = constant(filled(filters.typical(), 0));
    if (!draft.bias.shape.empty()) {
      draft.bias.shape = chain(Indices(call_.convolves() ? 0 : axis, 1), filters);
      draft.bias.strides = Extents(draft.bias.shape).strides();
    }
    return true;
  }

  /// The call that does all of the stage, if any, and the one that leaves an epilogue.
  std::vector<Draft> endings() {
    std::vector<Draft> all;
    if (const auto result = placed(stage_.nest.store, product_.extents)) {
      if (Draft whole{.result = *result}; take_epilogue(whole)) all.push_back(whole);
    }
    const Placed result = scratch(product_.extents);
    Nest epilogue = Nest::over(result.buffer, product_.extents);
    const Expr bare = load(std::exchange(epilogue.store, stage_.nest.store));
    epilogue.value = rewrite(stage_.nest.value, [&](ExprNode node) {
      return node.as<Accumulated>() != nullptr ? bare : expr(std::move(node));
    });
    all.push_back({.result = result, .epilogue = epilogue});
    return all;
  }

  const Stage& stage_;
  const Node& product_;
  std::vector<Value>& values_;
  const Library& library_;
  LibraryCall call_;  // without its tensors
};

}  // namespace

std::vector<LibraryForm> library_forms(const Stage& stage, std::vector<Value>& values,
                                       const Library& library, bool unfused_too) {
  const auto is_float = [&](const Access& access) {
    return values[access.buffer].type == ElementType::Float;
  };
  const auto is_narrow_load = [&](const Access& load) {
    return is_narrow(values[load.buffer].type);
  };
  if (!stage.product || stage.nest.factors().empty() ||
      !std::ranges::all_of(stage.nest.factors(), is_float) ||
      (!library.leads && (stage.product->dynamic || !is_float(stage.nest.store) ||
                          std::ranges::any_of(stage.nest.loads(), is_narrow_load))))
    return {};
  std::vector<LibraryForm> forms;
  Former former(stage, values, library);
  for (const Draft& draft : former.drafts()) {
    if (!forms.empty() && draft.fuses()) continue;
    LibraryForm form = former.form_of(draft);
    if (form.calls.empty()) continue;
    forms.push_back(std::move(form));
    if (!unfused_too || !library.leads || !draft.fuses()) break;
  }
  return forms;
}

Digest digest_of(const LibraryCall& call) {
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {} {}", call.strides, call.dilations, call.before,
                  call.after, call.groups, call.relu, call.transposed, call.tf32, call.engine);
  for (const Strided* tensor : tensors_of(call))
    text += fmt::format(" {} {} {}", tensor->shape, tensor->strides, tensor->offset);
  return Digest::of(text);
}

}  // namespace tensormend::native
