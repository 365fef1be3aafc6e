#include "optimizer/skip/sparing_nodes.h"

#include <algorithm>
#include <ranges>

#include "optimizer/skip/masked_blocks.h"

namespace tensormend {
namespace {

using onnx_io::Attribute;
using onnx_io::Value;

class SparingWriter {
 public:
  SparingWriter(const onnx_io::Import& import, const ModelDemand& demand,
                const std::optional<Padding>& padding, const onnx_io::SymbolSources& symbols)
      : import_(import),
        demand_(demand),
        padding_(padding),
        builder_(import.model.opset(), names_in(import.model.graph)),
        sizes_(builder_, symbols) {}

  onnx_io::Model run() && {
    onnx_io::Model model = import_.model;
    model.graph.nodes.clear();
    for (const auto& [node, own] : std::views::zip(import_.model.graph.nodes, demand_.nodes)) {
      if (!rewrite(node, own)) model.graph.nodes.push_back(node);
    }
    const auto reads = count_reads(model.graph);
    for (const onnx_io::Node& node : import_.model.graph.nodes) {
      for (const std::string& name : node.outputs) {
        if (packed_.contains(name) && reads.contains(name)) builder_.publish(whole(name), name);
      }
    }
    std::move(builder_).add_to(model);
    std::erase_if(model.graph.value_infos,
                  [&](const onnx_io::ValueInfo& info) { return is_spared(info.name); });
    if (!sort_nodes(model.graph)) throw IrError("its mask depends on what it masks");
    return model;
  }

 private:
  [[nodiscard]] Extents extents_of(const std::string& value) const {
    return import_.extents_of(value).value_or(Extents());
  }
  [[nodiscard]] bool is_spared(const std::string& name) const {
    return cropped_.contains(name) || packed_.contains(name);
  }
  Value apply(std::string_view op_type, const std::vector<Value>& inputs,
              std::vector<Attribute> attributes = {}) {
    return builder_.node(op_type, inputs, {}, std::move(attributes));
  }

  /// False for a node that stays as it is.
  bool rewrite(const onnx_io::Node& node, const ModelDemand::OfNode& own) {
    const auto is_cropped = [&](const std::string& name) { return cropped_.contains(name); };
    if (node.is("Shape") && import_.sizes.contains(node.outputs[0]) &&
        wiring_.follows_product(node.inputs[0]) &&
        relied_on_[&wiring_.producer(node.inputs[0]) - import_.model.graph.nodes.data()]) {
      // So that the mask's shape waits for no value that waits for the mask.
      builder_.publish(sizes_.list(import_.sizes.at(node.outputs[0])), node.outputs[0]);
    } else if (node.is("Shape") && import_.constants.contains(node.outputs[0])) {
      builder_.publish(builder_.constant(import_.constants.at(node.outputs[0]).array),
                       node.outputs[0]);
    } else if (own.form == NodeForm::Blocked) {
      write_attention_that_ends_in(node);
    } else if (own.reach && own.form == NodeForm::Packed) {
      packed_[node.outputs[0]] = on_packed_rows(node, *own.reach);
    } else if (own.reach && own.form == NodeForm::Cropped) {
      cropped_[node.outputs[0]] = {on_crop(node, *own.reach, own.need.crop), own.need.crop};
    } else if (std::ranges::none_of(node.inputs, is_cropped)) {
      return false;
    } else if (own.reach) {
      builder_.publish(on_crop(node, *own.reach, own.need.crop), node.outputs[0]);
    } else {
      throw IrError("a {} node needs a value that is cropped", node.op_type);
    }
    return true;
  }

  void write_attention_that_ends_in(const onnx_io::Node& node) {
    for (const BlockedAttention& one : demand_.attentions) {
      if (!padding_ || &import_.model.graph.nodes[one.nodes.back()] != &node) continue;
      builder_.publish(write_in_blocks(one, import_, *padding_, builder_, sizes_,
                                       std::bind_front(&SparingWriter::whole, this)),
                       node.outputs[0]);
    }
  }

  Value on_crop(const onnx_io::Node& node, const Reach& reach, const Crop& crop) {
    std::vector<Value> inputs;
    for (const auto& [i, name] : std::views::enumerate(node.inputs))
      inputs.push_back(part_of(name, reach.read_for(crop, i, extents_of(name))));
    const Indices extents = each(crop, &Interval::count);
    if (reach.only_reshapes) return sizes_.reshaped_freely(inputs[0], extents);
    if (node.is("Expand")) inputs[1] = sizes_.list(extents);
    std::vector attributes = node.attributes;
    if (const std::optional<Window>& window = reach.window) {
      std::erase_if(attributes, [](const Attribute& one) {
        return one.name == "pads" || one.name == "auto_pad";
      });
      attributes.push_back({"pads", pads_for(*window, reach, crop, extents_of(node.inputs[0]))});
    }
    return apply(node.op_type, inputs, attributes);
  }

  /// What is left of a convolution's padding around the part that it reads.
  static Shape pads_for(const Window& window, const Reach& reach, const Crop& crop,
                        const Extents& source) {
    const Crop read = reach.read_for(crop, 0, source);
    Shape before = window.before;
    Shape after = window.after;
    for (size_t i = 0; i < before.size(); ++i) {
      if (!reach.separable[i + 2]) continue;
      const auto& [start, count] = crop[i + 2];
      before[i] += (read[i + 2].start - start * window.strides[i]).fixed();
      after[i] =
          ((count - 1) * window.strides[i] + window.reach(i, reach.taps[i]) - read[i + 2].count)
              .fixed() -
          before[i];
    }
    return chain(before, after);
  }

  Value on_packed_rows(const onnx_io::Node& node, const Reach& reach) {
    if (reach.only_reshapes) {
      const Extents result = extents_of(node.outputs[0]);
      return sizes_.reshaped_freely(live_rows(node.inputs[0]), packed_shape(result));
    }
    std::vector<Value> inputs;
    for (const auto& [name, operand] : std::views::zip(node.inputs, reach.operands))
      inputs.push_back(operand && has_rows(*operand) ? live_rows(name) : whole(name));
    return apply(node.op_type, inputs, node.attributes);
  }

  /// It keeps its rank, so that each node keeps its attributes.
  static Indices packed_shape(const Extents& rows) {
    return chain(Indices(rows.size() - 2, 1), Indices{-1, rows.back()});
  }

  Value part_of(const std::string& name, const Crop& wanted) {
    const auto [value, held] = cropped_.contains(name)
                                   ? cropped_.at(name)
                                   : std::pair(whole(name), all_of(extents_of(name)));
    Indices starts;
    Indices ends;
    Indices axes;
    for (int64_t axis = 0; axis < std::ssize(held); ++axis) {
      if (wanted[axis] == held[axis]) continue;
      starts.push_back(wanted[axis].start - held[axis].start);
      ends.push_back(starts.back() + wanted[axis].count);
      axes.emplace_back(axis);
    }
    return axes.empty()
               ? value
               : apply("Slice", {value, sizes_.list(starts), sizes_.list(ends), sizes_.list(axes)});
  }

  /// Of a packed value, a dead token gets the row of the last live one before it.
  Value whole(const std::string& name) {
    if (!packed_.contains(name)) return {name};
    const Value count = apply(
        "CumSum",
        {apply("Cast", {live_tokens()}, {{"to", int64_t{std::to_underlying(ElementType::Int64)}}}),
         builder_.constant(Array::adopt(ElementType::Int64, {}, Shape{0}))});
    const Extents extents = extents_of(name);
    // In the tokens' own shape, so that no part has to divide a length by another.
    const Value places = sizes_.reshaped_freely(apply("Sub", {count, sizes_.list({1})}),
                                                Indices(extents.begin(), extents.end() - 1));
    const Value rows =
        apply("Gather", {packed_.at(name), places}, {{"axis", std::ssize(extents) - 2}});
    return sizes_.reshaped_freely(rows, extents);
  }

  Value live_rows(const std::string& name) {
    if (packed_.contains(name)) return packed_.at(name);
    if (cropped_.contains(name))
      throw IrError("a value is cropped, and needed for each live token");
    const Extents extents = extents_of(name);
    const Value places = sizes_.reshaped_freely(apply("NonZero", {live_tokens()}), {-1});
    return apply("Gather", {sizes_.reshaped_freely({name}, packed_shape(extents)), places},
                 {{"axis", std::ssize(extents) - 2}});
  }

  Value live_tokens() {
    if (!live_ && padding_) live_ = padding_->live_tokens(demand_.kept, builder_, sizes_);
    return live_.value_or(Value());
  }

  const onnx_io::Import& import_;
  const ModelDemand& demand_;
  const std::optional<Padding>& padding_;
  Wiring wiring_{import_.model.graph};
  std::vector<bool> relied_on_ = demand_.relied_on(import_.model.graph);
  onnx_io::Builder builder_;
  onnx_io::SizeBuilder sizes_;
  std::unordered_map<std::string, std::pair<Value, Crop>> cropped_;
  std::unordered_map<std::string, Value> packed_;
  std::optional<Value> live_;
};

}  // namespace

onnx_io::Model with_sparing_nodes(const onnx_io::Import& import, const ModelDemand& demand,
                                  const std::optional<Padding>& padding,
                                  const onnx_io::SymbolSources& symbols) {
  return SparingWriter(import, demand, padding, symbols).run();
}

}  // namespace tensormend
