#include "optimizer/skip/padding.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "optimizer/skip/magnitudes.h"

namespace tensormend {
namespace {

using onnx_io::Import;
using onnx_io::Value;

/// e^-104 is 0 in float32.
constexpr double kUnderflow = 104;
/// Adding such a score to the lowest float does not overflow.
constexpr double kLargestScore = 1e30;

Extents extents_of(const Import& import, const std::string& value) {
  return import.extents_of(value).value_or(Extents());
}

/// Whether it is over the last axis, and its mask tells keys apart.
bool masks_keys(const MaskedSoftmax& one, const Import& import) {
  const Extents scores = extents_of(import, one.masking->inputs[one.scores]);
  const Extents& mask = one.mask_extents;
  const auto axis = one.softmax->get<int64_t>("axis", import.model.opset() >= 13 ? -1 : 1);
  return scores.size() >= 3 && (axis == -1 || axis + 1 == std::ssize(scores)) &&
         import.type_of(one.masking->outputs[0]) == ElementType::Float &&
         extents_of(import, one.masking->outputs[0]) == scores && mask.size() >= 2 &&
         mask.back() == scores.back() && mask.back() != 1;
}

/// What a masking is made from. Nothing but the gain and the test data rests on this.
struct MaskSources {
  MaskSources(const MaskedSoftmax& one, const Import& import, const Wiring& wiring) {
    std::vector pending = one.masking->inputs;
    pending.erase(pending.begin() + static_cast<ptrdiff_t>(one.scores));
    for (onnx_io::NameSet seen; !pending.empty();) {
      const std::string name = pending.back();
      pending.pop_back();
      const onnx_io::Node& producer = wiring.producer(name);
      if (name.empty() || !seen.insert(name).second || producer.is("Shape")) continue;
      if (const auto found = import.constants.find(name); found == import.constants.end()) {
        if (producer.op_type.empty()) inputs.push_back(name);
        pending.append_range(producer.inputs);
      } else if (const Array& array = found->second.array; array.type == ElementType::Float) {
        for (int64_t i = 0; i < array.size(); ++i) depth = std::max(depth, std::abs(array.at(i)));
      }
    }
  }

  std::vector<std::string> inputs;
  double depth = 0;  ///< The size of its largest constant.
};

/// Writes what the masks say as the model runs. Truths are the floats 0 and 1.
class MaskReader {
 public:
  MaskReader(const Padding& padding, onnx_io::Builder& builder, onnx_io::SizeBuilder& sizes)
      : padding_(padding), builder_(builder), sizes_(sizes) {}

  /// [sequences, any, queries, positions], with an extent of 1 where the mask has that.
  Value live_keys(const MaskedSoftmax& one) {
    const Value mask = added_by(one);
    const Value floor = apply("Sub", {builder_.maximum(mask, {3}), number(padding_.gap)});
    return as_number(apply("Not", {apply("Less", {mask, floor})}));
  }

  /// Whether some mask makes the original spread a NaN.
  Value any_unsound() {
    std::map<std::string, Value> votes;
    for (const MaskedSoftmax& one : padding_.softmaxes) {
      const Value mask = added_by(one);
      const Value sound =
          apply("And", {apply("Less", {mask, number(kLargestScore)}),
                        apply("Less", {number(-HUGE_VAL), builder_.maximum(mask, {3})})});
      votes[mask.name] = builder_.maximum(as_number(apply("Not", {sound})), {0, 1, 2, 3});
    }
    return apply("Max", {std::from_range, std::views::values(votes)});
  }

  Value kept_by(const Zeroing& one) {
    return sizes_.reshaped_freely(as_number(cast({one.mask}, ElementType::Bool)),
                                  {padding_.sequences, 1, 1, padding_.positions});
  }

  /// Of each position, from `first` on.
  Value numbers(int64_t first) {
    const Extents row{padding_.positions};
    return sizes_.table(coordinates(row)[0] + first, row);
  }

  Value apply(std::string_view op_type, const std::vector<Value>& inputs) {
    return builder_.node(op_type, inputs, {});
  }
  Value cast(const Value& x, ElementType type) {
    return builder_.node("Cast", {x}, {}, {{"to", int64_t{std::to_underlying(type)}}});
  }
  Value as_number(const Value& x) { return cast(x, ElementType::Float); }

 private:
  Value number(double value) {
    return builder_.constant(Array::of({}, {static_cast<float>(value)}));
  }

  Value added_by(const MaskedSoftmax& one) {
    Value added{one.mask};
    if (const onnx_io::Node& masking = *one.masking; masking.is("Where")) {
      std::vector<Value> operands{added, {masking.inputs[1]}, {masking.inputs[2]}};
      operands[one.scores] = number(0);
      added = apply("Where", operands);
    }
    const Extents& own = one.mask_extents;
    return sizes_.reshaped_freely(
        added, {one.tells_sequences ? padding_.sequences : 1, -1, own.end()[-2], own.back()});
  }

  const Padding& padding_;
  onnx_io::Builder& builder_;
  onnx_io::SizeBuilder& sizes_;
};

}  // namespace

std::optional<Padding> Padding::of(const Import& import, const Wiring& wiring) {
  Padding padding{.softmaxes = masked_softmaxes(import, wiring),
                  .zeroings = tensormend::zeroings(import, wiring)};
  std::vector<MaskedSoftmax>& softmaxes = padding.softmaxes;
  std::erase_if(softmaxes, [&](const MaskedSoftmax& one) { return !masks_keys(one, import); });
  if (softmaxes.empty()) return std::nullopt;
  const auto tokens_of = [&](const MaskedSoftmax& one) {
    const Extents scores = extents_of(import, one.masking->outputs[0]);
    return std::pair(scores.front(), scores.back());
  };
  const auto tokens = tokens_of(softmaxes.front());
  std::tie(padding.sequences, padding.positions) = tokens;
  std::erase_if(softmaxes, [&](const MaskedSoftmax& one) { return tokens_of(one) != tokens; });

  const Magnitudes magnitudes(import, wiring, softmaxes);
  for (MaskedSoftmax& one : softmaxes) {
    const double score = magnitudes.of(one.masking->inputs[one.scores]);
    // Rounding moves a sum, and the threshold, by at most as much again.
    padding.gap = std::max(padding.gap, 2 * (4 * score + kUnderflow));
    if (padding.gap > kLargestScore) return std::nullopt;
    const size_t rank = extents_of(import, one.masking->outputs[0]).size();
    std::erase_if(one.mixers, [&](const onnx_io::Node* mixer) {
      const Extents values = extents_of(import, mixer->inputs[1]);
      return std::isinf(magnitudes.of(mixer->inputs[1])) || values.size() != rank ||
             std::pair(values.front(), values.end()[-2]) != tokens;
    });
  }
  const MaskSources sources(softmaxes.front(), import, wiring);
  if (sources.depth <= padding.gap) return std::nullopt;
  for (const std::string& name : sources.inputs) {
    if (extents_of(import, name) == Extents{tokens.first, tokens.second})
      padding.inputs.push_back(name);
  }
  std::erase_if(padding.zeroings, [&](const Zeroing& one) {
    const std::string& data = one.node->inputs[one.data];
    const Extents rows = extents_of(import, data);
    return extents_of(import, one.mask) != Extents{tokens.first, tokens.second, 1} ||
           rows.size() != 3 || std::pair(rows[0], rows[1]) != tokens ||
           std::isinf(magnitudes.of(data));
  });
  return padding;
}

Value Padding::live_tokens(const std::set<Index>& kept, onnx_io::Builder& builder,
                           onnx_io::SizeBuilder& sizes) const {
  MaskReader read(*this, builder, sizes);
  std::map<std::string, Value> votes;
  const auto add = [&](const Value& vote) { votes[vote.name] = vote; };
  for (const MaskedSoftmax& one : softmaxes) add(builder.maximum(read.live_keys(one), {1, 2}));
  for (const Zeroing& one : zeroings) add(read.kept_by(one));
  for (const Index& position : chain(Indices{0}, kept))
    add(read.as_number(read.apply("Equal", {read.numbers(0), sizes.list({position})})));
  add(read.any_unsound());
  const Value live = read.apply("Max", {std::from_range, std::views::values(votes)});
  return sizes.reshaped_freely(
      read.apply("Expand", {live, sizes.list({sequences, 1, 1, positions})}), {-1});
}

Value Padding::visible_keys(const MaskedSoftmax& one, const Interval& queries,
                            onnx_io::Builder& builder, onnx_io::SizeBuilder& sizes) const {
  MaskReader read(*this, builder, sizes);
  Value live = read.live_keys(one);
  if (one.mask_extents.end()[-2] != 1 && queries.count != positions) {
    live = read.apply("Slice", {live, sizes.list({queries.start}),
                                sizes.list({queries.start + queries.count}), sizes.list({2})});
  }
  const Value any = read.apply("Max", {builder.maximum(live, {0, 1, 2}), read.any_unsound()});
  const Value last =
      builder.maximum(read.apply("Mul", {any, read.as_number(read.numbers(1))}), {3});
  return sizes.reshaped_freely(read.cast(last, ElementType::Int64), {1});
}

}  // namespace tensormend
