#include "corrector/cheaper.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "mltp/build.h"

namespace tensormend {
namespace {

Tensor rows_of(const Tensor& x, int64_t start, int64_t count) {
  Box box = whole(x->shape);
  box[0] = {.start = start, .count = count};
  return slice(x, box);
}

/// The one view through which a program reads its input, or null.
Tensor sole_window(const Tensor& program) {
  Tensor window;
  for (const Tensor& node : varying_nodes(program)) {
    const auto is_input = [](const Tensor& operand) { return operand->as<Input>() != nullptr; };
    if (std::ranges::none_of(node->operands, is_input)) continue;
    if (window || node->as<View>() == nullptr) return nullptr;
    window = node;
  }
  return window;
}

/// `program` on `stack` in place of `window`, which that holds several of along the first axis.
Tensor on_stack(const Tensor& program, const Tensor& window, const Tensor& stack) {
  const int64_t copies = stack->shape[0] / window->shape[0];
  return rewrite(program, [&](const Tensor& node, std::vector<Tensor> operands) {
    if (node->digest == window->digest) return stack;
    const View* own = node->as<View>();
    if (node->constant || own == nullptr)
      return node->constant ? node : make(node->op, std::move(operands));
    if (node->shape.empty() || own->at.empty()) throw IrError("a scalar has no axis to stack on");
    Shape shape = node->shape;
    shape[0] *= copies;
    Indices within = coordinates(shape);
    const Index copy = within[0] / node->shape[0];
    within[0] = within[0] % node->shape[0];
    Indices at = substitute(own->at, within);
    const Mask where = own->where.substitute(within).require_inside(at, node->operands[0]->shape);
    at[0] = at[0] + copy * node->operands[0]->shape[0];
    return view(operands[0], shape, at, where);
  });
}

Tensor batched(const Tensor& /*original*/, const Tensor& /*mutant*/, const Node& patch) {
  std::vector<Tensor> operands = patch.operands;
  std::map<Digest, std::vector<size_t>> alike;
  for (size_t i = 1; i < operands.size(); ++i) {
    if (const Tensor window = sole_window(operands[i]); window && !window->shape.empty()) {
      alike[substitute(operands[i], window, input("window", window->shape))->digest].push_back(i);
    }
  }
  for (const std::vector<size_t>& group : std::views::values(alike)) {
    if (group.size() < 2) continue;
    std::vector<Tensor> windows;
    for (const size_t i : group) windows.push_back(sole_window(operands[i]));
    const int64_t rows = operands[group[0]]->shape[0];
    const Tensor all = on_stack(operands[group[0]], windows[0], make(Concat{0}, windows));
    for (const auto& [place, i] : std::views::enumerate(group))
      operands[i] = rows_of(all, place * rows, rows);
  }
  return operands == patch.operands ? nullptr : make(patch.op, std::move(operands));
}

/// A convolution's input with its padding written out, and enlarged to `extents` if those are
/// given. With `halo`, a view beneath it goes on past its ends, and else the padding is zeros.
Tensor padded_input(const Node& conv, bool halo, const Shape& extents = {}) {
  const Conv& op = *conv.as<Conv>();
  const Tensor& x = conv.operands[0];
  Shape shape = x->shape;
  for (size_t axis = 0; axis < op.before.size(); ++axis)
    shape[axis + 2] += op.before[axis] + op.after[axis];
  for (size_t axis = 0; axis < extents.size(); ++axis)
    shape[axis] = std::max(shape[axis], extents[axis]);
  Indices at = coordinates(shape);
  for (size_t axis = 0; axis < op.before.size(); ++axis)
    at[axis + 2] = at[axis + 2] - op.before[axis];
  if (!halo) return view(x, shape, at);
  const View& own = *x->as<View>();
  return view(x->operands[0], shape, substitute(own.at, at), own.where.substitute(at));
}

Tensor unpadded(const Node& conv, const Tensor& x) {
  const Conv& op = *conv.as<Conv>();
  std::vector<Tensor> operands = conv.operands;
  operands[0] = x;
  return make(Conv{{.strides = op.strides, .dilations = op.dilations, .groups = op.groups}},
              operands);
}

Tensor with_halo(const Tensor& /*original*/, const Tensor& mutant, const Node& /*patch*/) {
  for (const Tensor& node : varying_nodes(mutant)) {
    if (node->as<Conv>() == nullptr || node->operands[0]->as<View>() == nullptr) continue;
    return substitute(mutant, node, unpadded(*node, padded_input(*node, true)));
  }
  return nullptr;
}

/// Whether a region's convolution can run at the end of the mutant's last axis.
bool can_join(const Node& host, const Node& guest) {
  const auto* a = host.as<Conv>();
  const auto* b = guest.as<Conv>();
  const auto parameters = [](const Node& conv) { return conv.operands | std::views::drop(1); };
  const auto digest = [](const Tensor& tensor) { return tensor->digest; };
  return a != nullptr && b != nullptr &&
         std::ranges::equal(parameters(host), parameters(guest), {}, digest, digest) &&
         std::tie(a->strides, a->dilations, a->groups) ==
             std::tie(b->strides, b->dilations, b->groups) &&
         a->strides.back() == 1 &&
         std::equal(guest.shape.begin(), guest.shape.end() - 1, host.shape.begin(),
                    std::less_equal());
}

Tensor joined(const Tensor& /*original*/, const Tensor& mutant, const Node& patch) {
  for (const Tensor& host : varying_nodes(mutant)) {
    std::vector members{host};
    for (const Tensor& region : patch.operands | std::views::drop(1)) {
      for (const Tensor& node : varying_nodes(region)) {
        if (can_join(*host, *node)) members.push_back(node);
      }
    }
    if (members.size() == 1) continue;
    Shape extents = padded_input(*host, false)->shape;
    extents.pop_back();
    std::vector<Tensor> inputs;
    for (const Tensor& conv : members) inputs.push_back(padded_input(*conv, false, extents));
    const Tensor all = unpadded(*host, make(Concat{std::ssize(extents)}, inputs));
    Tensor program = make(patch.op, patch.operands);
    for (int64_t start = 0; const auto& [conv, own] : std::views::zip(members, inputs)) {
      Box box = whole(conv->shape);
      box.back().start = std::exchange(start, start + own->shape.back());
      program = substitute(program, conv, slice(all, box));
    }
    return program;
  }
  return nullptr;
}

Tensor with_constant(const Tensor& original, const Tensor& mutant, const Node& /*patch*/) {
  // It arises where a shift comes before the one product. After several, the border depends on x
  // too.
  const std::vector<Tensor> nodes = varying_nodes(original);
  const auto is_shift = [](const Tensor& node) { return node->as<Add>() != nullptr; };
  const auto is_product = [](const Tensor& node) {
    return node->as<Conv>() != nullptr || node->as<ConvTranspose>() != nullptr;
  };
  if (std::ranges::none_of(nodes, is_shift) || std::ranges::count_if(nodes, is_product) != 1)
    return nullptr;
  const auto at_zero = [](const Tensor& program) {
    return replace_variables(
        program, [](const Tensor& v) { return v->constant ? nullptr : filled(v->shape, 0); });
  };
  const Tensor difference =
      make(Add{}, {at_zero(original), make(Mul{}, {at_zero(mutant), scalar(-1)})});
  return make(Add{}, {mutant, difference});
}

struct Form {
  std::string_view name;
  /// Null if it does not apply.
  Tensor (*build)(const Tensor& original, const Tensor& mutant, const Node& patch);
};

}  // namespace

std::vector<Correction> cheaper_corrections(const Tensor& original, const Tensor& mutant,
                                            const Correction& plain) {
  constexpr std::array kForms{Form{"batched", batched}, Form{"halo", with_halo},
                              Form{"joined", joined}, Form{"constant", with_constant}};
  std::vector<Correction> corrections;
  if (plain.regions.empty() || plain.program == original) return corrections;
  for (const Form& form : kForms) {
    try {
      const Tensor program = form.build(original, mutant, *plain.program);
      if (program && program->digest != mutant->digest)
        corrections.push_back({program, plain.regions, std::string(form.name)});
    } catch (const IrError&) {
      continue;  // an operator does not suit this form
    }
  }
  return corrections;
}

}  // namespace tensormend
