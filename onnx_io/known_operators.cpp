#include "onnx_io/known_operators.h"

#include <array>
#include <ranges>
#include <unordered_map>

namespace tensormend::onnx_io {
namespace {

constexpr ShapeRule kExact = ShapeRule::Exact;
constexpr ShapeRule kLoose = ShapeRule::Loose;
constexpr ShapeRule kNoRule = ShapeRule::None;

constexpr std::string_view kWindowAttributes =
    "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode count_include_pad dilations group "
    "kernel_shape output_padding output_shape pads storage_order strides";
constexpr std::string_view kResizeAttributes =
    "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
    "extrapolation_value keep_aspect_ratio_policy mode scales "
    "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil";
constexpr std::string_view kReduceAttributes = "axes keepdims noop_with_empty_axes";

constexpr auto kKnownOperators = std::to_array<KnownOperator>({
    // Elementwise
    {"And Not Or Xor", 7, kExact},
    {"Abs Ceil Div Erf Exp Floor Greater Less Log Max Mean Min Neg Reciprocal", 14, kExact},
    {"Add Mul Relu Sigmoid Sign Sqrt Sub Sum Tanh", 14, kExact},
    {"GreaterOrEqual LessOrEqual Pow PRelu Where", 16, kExact},
    {"Equal IsNaN", 20, kExact},
    {"Cos HardSwish Mish Round Sin Softplus Softsign", 22, kExact},
    {"Clip", 13, kExact, "max min"},
    {"Mod", 13, kExact, "fmod"},
    {"Gelu", 20, kExact, "approximate=none|tanh"},
    {"Elu HardSigmoid LeakyRelu Selu", 22, kExact, "alpha beta gamma"},
    {"Dropout", 22, kExact, "ratio seed"},
    {"Cast CastLike", 25, kExact, "round_mode saturate to"},

    // Products, pools, reductions and norms
    {"Gemm MatMul", 13, kExact, "alpha beta transA transB"},
    {"AveragePool Conv ConvTranspose MaxPool", 22, kExact, kWindowAttributes},
    {"GlobalAveragePool GlobalMaxPool", 22, kExact},
    {"ArgMax ArgMin", 13, kExact, "axis keepdims select_last_index"},
    {"CumSum", 14, kExact, "exclusive reverse"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp", 18, kExact, kReduceAttributes, 1},
    {"ReduceMean ReduceProd ReduceSum ReduceSumSquare", 18, kExact, kReduceAttributes, 1},
    {"ReduceMax ReduceMin", 20, kExact, kReduceAttributes, 1},
    {"LogSoftmax Softmax", 13, kExact, "axis"},
    {"BatchNormalization", 15, kExact, "epsilon momentum spatial training_mode"},
    {"LayerNormalization", 17, kExact, "axis epsilon stash_type"},
    {"GroupNormalization InstanceNormalization", 22, kExact, "epsilon num_groups stash_type"},
    {"RMSNormalization", 23, kLoose, "axis epsilon stash_type"},
    {"Einsum", 12, kLoose, "equation"},

    // Quantization
    {"DynamicQuantizeLinear MatMulInteger", 11, kExact},
    {"ConvInteger QLinearConv", 10, kExact, kWindowAttributes},
    {"QLinearMatMul", 21, kExact},
    {"DequantizeLinear QuantizeLinear", 25, kExact,
     "axis block_size output_dtype precision saturate"},

    // Constants, shapes and data movement
    {"Constant", 25, kExact,
     "sparse_value value value_float value_floats value_int value_ints value_string value_strings"},
    {"ConstantOfShape", 25, kExact, "value", 0},
    {"Range", 27, kExact, "stash_type", 0},
    {"Identity Shape Size", 25, kExact, "end start"},
    {"Concat Gather GatherElements", 13, kExact, "axis"},
    {"DepthToSpace", 13, kExact, "blocksize mode=DCR|CRD"},
    {"SpaceToDepth", 13, kExact, "blocksize"},
    {"Expand Tile", 13, kExact, "", 1},
    {"Slice", 13, kExact, "axes ends starts", 1},
    {"Trilu", 14, kExact, "upper"},
    {"ScatterElements ScatterND", 18, kExact, "axis reduction"},
    {"Split", 18, kExact, "axis num_outputs split", 1},
    {"Resize Upsample", 19, kExact, kResizeAttributes, 1},
    {"Flatten Transpose", 25, kExact, "axis perm"},
    {"Pad", 25, kExact, "mode=constant|edge|reflect|wrap pads value", 1},
    {"Reshape Squeeze Unsqueeze", 25, kExact, "allowzero axes", 1},

    // Only ONNX Runtime computes the rest.
    {"BitShift Celu GatherND Hardmax LRN MeanVarianceNormalization", 13, kLoose, "*"},
    {"ReverseSequence Scatter Shrink SoftmaxCrossEntropyLoss TfIdfVectorizer", 13, kLoose, "*"},
    {"BitwiseAnd BitwiseNot BitwiseOr BitwiseXor IsInf RegexFullMatch", 20, kLoose, "*"},
    {"Acos Acosh Asin Asinh Atan Atanh Cosh Sinh StringConcat Tan ThresholdedRelu", 22, kLoose,
     "*"},
    {"DeformConv Det EyeLike GlobalLpPool GridSample GRU LpNormalization LpPool", 22, kLoose, "*"},
    {"LSTM MaxRoiPool NegativeLogLikelihoodLoss RNN RoiAlign", 22, kLoose, "*"},
    {"Bernoulli Multinomial RandomNormal RandomNormalLike", 22, kLoose, "*"},
    {"RandomUniform RandomUniformLike", 22, kLoose, "*"},
    {"Attention RotaryEmbedding Swish TensorScatter", 24, kLoose, "*"},
    {"BitCast CausalConvWithState CumProd LinearAttention", 27, kLoose, "*"},
    {"NonMaxSuppression NonZero StringNormalizer Unique", 13, kLoose, "*", 0},
    {"BlackmanWindow HammingWindow HannWindow MelWeightMatrix", 17, kLoose, "*", 0},
    {"ImageDecoder StringSplit", 20, kLoose, "*", 0},
    {"AffineGrid CenterCropPad Col2Im Compress DFT OneHot STFT", 20, kLoose, "*", 1},
    {"TopK", 24, kLoose, "*", 1},
    {"MaxUnpool", 22, kLoose, "*", 2},
    {"ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase", 11, kNoRule,
     "*"},
    {"SequenceInsert SequenceLength SequenceMap SplitToSequence", 24, kNoRule, "*"},
    {"Optional OptionalGetElement OptionalHasElement", 18, kNoRule, "*"},
    {"If Loop Scan", 25, kNoRule, "*"},
});

}  // namespace

const KnownOperator* known_operator(std::string_view op_type) {
  static const auto kRows = [] {
    std::unordered_map<std::string_view, const KnownOperator*> rows;
    for (const KnownOperator& row : kKnownOperators) {
      for (const auto name : std::views::split(row.op_types, ' ')) {
        rows.emplace(std::string_view(name), &row);
      }
    }
    return rows;
  }();
  const auto found = kRows.find(op_type);
  return found == kRows.end() ? nullptr : found->second;
}

}  // namespace tensormend::onnx_io
