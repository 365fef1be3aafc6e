#include "compiler/frontend/integer_products.h"

#include <algorithm>
#include <ranges>

#include "compiler/frontend/from_program.h"
#include "mltp/build.h"
#include "onnx_io/dataflow.h"

namespace tensormend::native {
namespace {

using onnx_io::Site;

/// Of 255 * 255 each, these many stay under 2^31, and under 2^24.
constexpr int64_t kMostTerms = 33'025;
constexpr int64_t kMostFloatTerms = 258;
/// It passes through a float32.
constexpr int64_t kMostBias = 1 << 24;
constexpr int64_t kHalfRange = 128;

Range range_of(const Array& array) {
  const auto flip = static_cast<uint8_t>(array.type == ElementType::Int8 ? kHalfRange : 0);
  uint8_t least = UINT8_MAX;
  uint8_t most = 0;
  for (const std::byte byte : array.bytes) {
    least = std::min<uint8_t>(least, std::to_integer<uint8_t>(byte) ^ flip);
    most = std::max<uint8_t>(most, std::to_integer<uint8_t>(byte) ^ flip);
  }
  return {least - flip, most - flip};
}

/// The operands as the node has them. Throws IrError for any other node.
IntegerProduct operands_of(const onnx_io::Node& node, const onnx_io::Import& import,
                           const Producers& producers) {
  const int64_t filters = node.op_type.contains("Conv") || node.get<int64_t>("transB") != 0 ? 0 : 1;
  IntegerProduct found;
  if (node.is("ConvInteger") || node.is("MatMulInteger")) {
    const auto zero = [&](size_t i) { return node.has_input(i) ? node.inputs[i] : ""; };
    found = {{node.inputs[0], "", zero(2)}, {node.inputs[1], "", zero(3)}};
  } else if (node.is("QLinearConv") || node.is("QLinearMatMul")) {
    found = {Quantized::at(node, 0), Quantized::at(node, 3)};
  } else {
    Site::require((node.is("Conv") || node.is("Gemm") || node.is("MatMul")) &&
                  node.get<int64_t>("transA") == 0 && node.get("alpha", 1.0F) == 1 &&
                  node.get("beta", 1.0F) == 1);
    const auto source = [&](const std::string& name) {
      Site::require(producers.contains(name));
      const onnx_io::Node& producer = import.model.graph.nodes[producers.at(name)];
      Site::require(producer.is("DequantizeLinear"));
      return Quantized::at(producer, 0);
    };
    found = {source(node.inputs[0]), source(node.inputs[1])};
    const Quantized& weights = found.weights;
    Site::require(found.data.block == 0 && weights.block == 0 &&
                  (element_count(import.ir_shape(weights.scale)) == 1 ||
                   Site::axis(weights.axis, import.ir_shape(weights.name).size()) == filters));
  }
  found.weights.axis = filters;
  return found;
}

class ProductLowering {
 public:
  ProductLowering(const IntegerProduct& product, const OperatorSite& site)
      : product_(product), site_(site), graph_(site.graph), import_(site.source.import) {
    if (product.weights.axis == 1) weights_ = transpose(weights_, {1, 0});
  }

  /// Of int32, which joins the sums before they are rounded.
  void add_bias(const std::string& name) {
    Site::require(import_.constants.contains(name) && import_.ir_shape(name) == Shape{filters()});
    const Shape values = import_.constants.at(name).array.integers();
    Site::require(std::ranges::all_of(values, [](int64_t n) { return std::abs(n) <= kMostBias; }));
    bias_ = graph_.read(graph_.constant(constant(name)), {filter()});
  }

  /// In float32, rounded once, unless it must be `exact`.
  size_t sums(bool exact) {
    const size_t result = product_.has_bundles ? dot_product(exact) : float_product();
    if (exact) graph_.values[result].type = ElementType::Int32;
    graph_.values[result].pinned |= exact;
    return result;
  }

  /// What a unit of the sums is worth.
  [[nodiscard]] Expr scale() const {
    const Quantized by_filter{.scale = product_.weights.scale, .axis = 0};
    return product_.data.parameter(site_, product_.data.scale, {}, {}) *
           by_filter.parameter(site_, by_filter.scale, {filters()}, {filter()});
  }
  [[nodiscard]] Index filter() const { return at_[product_.conv ? 1 : at_.size() - 1]; }
  [[nodiscard]] int64_t filters() const { return weights_->shape[0]; }

 private:
  [[nodiscard]] Tensor constant(const std::string& name) const {
    const auto& [array, origin] = import_.constants.at(name);
    return weight(origin, array.shape);
  }
  static Tensor less(const Tensor& a, const Tensor& b) {
    return make(Add{}, {a, make(Mul{}, {b, scalar(-1)})});
  }

  /// [filters, 1, ...]
  [[nodiscard]] Tensor zeros_of_weights() const {
    const Shape shape = chain(Shape{filters()}, Shape(weights_->shape.size() - 1, 1));
    if (product_.weights.zero.empty()) return filled(shape, 0);
    const Tensor given = constant(product_.weights.zero);
    const int64_t count = element_count(given->shape);
    return view(reshape(given, {count}), shape, {coordinates(shape)[0] % count});
  }

  [[nodiscard]] Expr zero_of_data() const {
    return product_.data.parameter(site_, product_.data.zero, {}, {});
  }

  size_t float_product() {
    const Extents extents = graph_.values[data_].extents;
    const Expr x = graph_.read(data_, coordinates(extents));
    const Expr zero = zero_of_data();
    const size_t centred = graph_.compute("centre", extents, zero ? x - zero : x * number(1));
    const Tensor conv = make(product_.conv.value_or(Conv()),
                             {input("", extents), less(weights_, zeros_of_weights())});
    const size_t sums = ProgramLowering(graph_, [&](const Input&) { return centred; })(conv);
    return site_.gives(bias_ ? graph_.read(sums, at_) + bias_ : graph_.read(sums, at_)).front();
  }

  /// Makes the data unsigned, with whole bundles, and with any padding that is not zero. Returns
  /// its zero point, or null for 0.
  Expr prepare_data() {
    const Extents own = graph_.values[data_].extents;
    const bool is_signed = import_.type_of(product_.data.name) == ElementType::Int8;
    const auto unsigned_form = [&](const Expr& x) {
      return !is_signed ? x : x ? x + number(kHalfRange) : number(kHalfRange);
    };
    const auto given = import_.constants.find(product_.data.zero);
    const bool is_least =
        given != import_.constants.end() && given->second.array.at(0) == -kHalfRange;
    Expr zero = is_least ? nullptr : unsigned_form(zero_of_data());

    Extents shape = own;
    shape[channels_] = ceil_div(own[channels_], kBundle) * kBundle;
    Shape before(own.size());
    for (size_t i = 0; zero && i < window_.before.size(); ++i) {
      before[i + 2] = std::exchange(window_.before[i], 0);
      shape[i + 2] = as_extent(own[i + 2] + before[i + 2] + window_.after[i]);
    }
    if (shape == own && !is_signed) return zero;
    const Expr element = unsigned_form(graph_.read(data_, coordinates(own)));
    data_ = graph_.add({shape, ElementType::Uint8});
    if (shape != own) {
      Nest fill = Nest::over(data_, shape);
      fill.value = zero ? zero : number(0);
      graph_.steps.emplace_back(Stage{std::move(fill), "padding"});
    }
    Nest copy = Nest::over(data_, own);
    copy.value = element;
    for (auto [index, margin] : std::views::zip(copy.store.at, before)) index = index + margin;
    graph_.steps.emplace_back(Stage{std::move(copy), "bundle"});
    return zero;
  }

  /// The data under the taps `tap`, at a channel of the group `group`.
  [[nodiscard]] Expr data_at(Indices at, const Index& group, const Index& channel,
                             const Indices& tap) const {
    at[channels_] = group * weights_->shape[1] + channel;
    for (size_t i = 0; i < tap.size(); ++i)
      at[i + 2] =
          at[i + 2] * window_.strides[i] + tap[i] * window_.dilations[i] - window_.before[i];
    return graph_.read(data_, at);
  }

  /// For each result, the sum of the data that it multiplies.
  Expr sum_of_data(const Index& group) {
    Extents shape = site_.source.extents;
    shape[channels_] = window_.groups;
    const Shape summed(weights_->shape.begin() + 1, weights_->shape.end());
    const Indices i = coordinates(summed, shape.size());
    const Indices at = coordinates(shape);
    const size_t sums =
        graph_.compute("row sums", shape, accumulated(),
                       data_at(at, at[channels_], i[0], {i.begin() + 1, i.end()}), summed);
    Indices place = at_;
    place[channels_] = group;
    return graph_.read(sums, place);
  }

  /// [filters, taps..., bundles], with zeros after the last channel.
  size_t bundles_of(const Tensor& weights) {
    const Shape shape = chain(Shape{filters()}, spatial(weights->shape),
                              Shape{ceil_div(weights->shape[1], kBundle)});
    const Shape bytes = chain(shape, Shape{kBundle});
    const Indices i = coordinates(bytes);
    const Indices at =
        chain(Indices{i[0], i.end()[-2] * kBundle + i.back()}, Indices(i.begin() + 1, i.end() - 2));
    return graph_.add({.extents = shape,
                       .type = ElementType::Int8,
                       .program = view(weights, bytes, at),
                       .bundled = true});
  }

  size_t dot_product(bool exact) {
    const Quantized& given = product_.weights;
    const Array& stored = import_.constants.at(given.name).array;
    const Range own = range_of(stored);
    const Range zeros =
        given.zero.empty() ? Range() : range_of(import_.constants.at(given.zero).array);
    // Weights that stay bytes without their zero points need no sums of the data.
    const Range centred{own.min - zeros.max, own.max - zeros.min};
    const bool centres = centred.min >= -kHalfRange && centred.max < kHalfRange;
    const Tensor shift =
        centres ? zeros_of_weights() : scalar(stored.type == ElementType::Uint8 ? kHalfRange : 0);
    const Tensor weights = centres && zeros == Range() ? weights_ : less(weights_, shift);

    const Expr zero = prepare_data();
    const Index group = filter() / (filters() / window_.groups);
    const auto of_filter = [&](const Tensor& column) {
      return graph_.read(graph_.constant(reshape(column, {filters()})), {filter()});
    };
    Expr sum = bias_ ? call("LessProduct", {accumulated(), bias_, number(-1)}) : accumulated();
    if (zero) {
      const Shape axes(std::from_range, std::views::iota(1Z, std::ssize(weights->shape)));
      sum = call("LessProduct", {sum, zero, of_filter(make(Sum{axes}, {weights}))});
    }
    if (!centres) {
      const Expr rows = sum_of_data(group);
      const Expr terms = count_of(element_count(weights->shape) / filters());
      sum = call("LessProduct", {sum, of_filter(less(zeros_of_weights(), shift)),
                                 zero ? rows - terms * zero : rows});
    }

    const size_t panel = bundles_of(weights);
    const Extents summed(graph_.values[panel].extents.begin() + 1,
                         graph_.values[panel].extents.end());
    const Indices i = coordinates(summed, at_.size());
    const Expr term = data_at(at_, group, i.back() * kBundle, {i.begin(), i.end() - 1}) *
                      load({panel, chain(Indices{filter()}, i)});
    const bool is_small = centres && std::max(-centred.min, centred.max) <= kHalfRange / 2;
    const size_t result =
        graph_.compute(product_.conv ? "integer conv" : "integer matmul", site_.source.extents,
                       exact ? sum : call("FromInteger", {sum}), term, summed,
                       is_small ? Reducer::SmallDot : Reducer::Dot);
    std::get<Stage>(graph_.steps.back()).bundled_axis = channels_;
    return result;
  }

  const IntegerProduct& product_;
  const OperatorSite& site_;
  Graph& graph_;
  const onnx_io::Import& import_;
  Indices at_ = coordinates(site_.source.extents);
  Window window_ = product_.conv.value_or(Conv());
  size_t channels_ = product_.conv ? 1 : at_.size() - 1;  // their axis
  size_t data_ = site_.value_of(product_.data.name);
  Tensor weights_ = constant(product_.weights.name);  // [filters, channels, taps...]
  Expr bias_;
};

IntegerProduct product_at(const OperatorSite& site) {
  const std::optional found =
      IntegerProduct::of(site.source.node, site.source.import, site.producers);
  Site::require(found.has_value());
  return found.value_or(IntegerProduct());
}

}  // namespace

std::optional<IntegerProduct> IntegerProduct::of(const onnx_io::Node& node, onnx_io::Import& import,
                                                 const Producers& producers) try {
  if (!multiplies(node)) return std::nullopt;
  IntegerProduct found = operands_of(node, import, producers);
  const auto& [data, weights, conv, has_bundles] = found;
  const Extents x = import.extents_of(data.name).value_or(Extents());
  const Shape w = import.ir_shape(weights.name);
  Site::require(x.size() >= 2 && w.size() >= 2 && is_allowed(x.typical()) &&
                import.constants.contains(weights.name) && !import.constants.contains(data.name) &&
                (weights.zero.empty() || import.constants.contains(weights.zero)));
  const int64_t filters = w[weights.axis];
  const auto has_parameters = [&](const Quantized& tensor, const Shape& most) {
    const auto fits = [&](const std::string& name, ElementType type) {
      const Extents own = import.extents_of(name).value_or(Extents{0});
      return name.empty() ||
             (import.type_of(name) == type && (own.product() == 1 || own == Extents(most)));
    };
    const ElementType type = import.type_of(tensor.name);
    return is_byte(type) && fits(tensor.zero, type) && fits(tensor.scale, ElementType::Float);
  };
  const int64_t terms = element_count(w) / filters;
  Site::require(has_parameters(data, {}) && has_parameters(weights, {filters}) &&
                terms <= kMostTerms);
  if (!node.op_type.contains("Conv")) {
    Site::require(w.size() == 2 && x.back() == terms);
    return found;
  }
  const Site site{node, import, import.ir_shape(node.outputs[0])};
  found.conv = Conv{site.padded_window(input("", x), spatial(w))};
  Site::require(found.conv->result_shape(std::vector<Extents>{x, w}).typical() == site.shape);
  found.has_bundles = found.conv->groups == 1 || w[1] % kBundle == 0;
  Site::require(has_bundles || terms <= kMostFloatTerms);
  return found;
} catch (const IrError&) {
  return std::nullopt;
}

std::vector<size_t> integer_product(const OperatorSite& site) {
  const onnx_io::Graph& graph = site.source.import.model.graph;
  const std::string& result = site.source.node.outputs[0];
  const auto needs_integers = [&](const onnx_io::Node& node) {
    const bool casts =
        node.is("Cast") && node.get<int64_t>("to") == std::to_underlying(ElementType::Float);
    return !casts && std::ranges::contains(reads_of(node), result);
  };
  const bool exact = std::ranges::contains(graph.outputs, result, &onnx_io::ValueInfo::name) ||
                     std::ranges::any_of(graph.nodes, needs_integers);
  return {ProductLowering(product_at(site), site).sums(exact)};
}

std::vector<size_t> requantized_product(const OperatorSite& site) {
  constexpr size_t kBias = 8;
  const IntegerProduct product = product_at(site);
  ProductLowering lowering(product, site);
  const Quantized result = Quantized::at(site.source.node, 5);
  const Expr factor = lowering.scale() / result.parameter(site, result.scale, {}, {});
  if (site.source.node.has_input(kBias)) lowering.add_bias(site.source.node.inputs[kBias]);
  const Expr sums = site.graph.read(lowering.sums(false), coordinates(site.source.extents));
  return site.gives(result.rounded(site, sums * factor));
}

size_t dequantized_product(const IntegerProduct& product, const OperatorSite& site) {
  ProductLowering lowering(product, site);
  const Expr result =
      site.graph.read(lowering.sums(false), coordinates(site.source.extents)) * lowering.scale();
  if (!site.source.node.has_input(2)) return site.gives(result).front();
  return site
      .gives(result +
             (product.conv ? site.graph.read(site.input(2), {lowering.filter()}) : site.element(2)))
      .front();
}

}  // namespace tensormend::native
