// Where the specification and ONNX Runtime differ, these give what ONNX Runtime does.

#include <cmath>
#include <limits>

#include "onnx_io/fused/expansion.h"
#include "onnx_io/lower.h"

namespace tensormend::onnx_io {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();
/// From this minor release on, the standard Attention gives zeros for a query without a live key,
/// and lets a single causal query without a past see only the first key.
constexpr int kFirstReleaseWithZeroRows = 28;

/// A value [batch, heads, tokens, width].
struct Heads {
  Value value;
  int64_t count = 0;
  int64_t width = 0;
};

Value swap_heads_and_tokens(const Expansion& op, const Value& x) {
  return op("Transpose", {x}, {{"perm", Shape{0, 2, 1, 3}}});
}

/// Of a value [batch, tokens, features].
Heads split_heads(const Expansion& op, const Value& x, int64_t features, int64_t count) {
  Site::require(count > 0 && features % count == 0);
  const Value split = op("Reshape", {x, op.list({0, 0, count, features / count})});
  return {swap_heads_and_tokens(op, split), count, features / count};
}

/// Of `x`, which has the shape of input `i`, in either form.
Heads as_heads(const Expansion& op, const Value& x, size_t i, std::string_view count) {
  if (op.assume_rank(i) == 4) return {x, op.assume_extent(i, 1), op.assume_extent(i, 3)};
  Site::require(op.assume_rank(i) == 3);
  return split_heads(op, x, op.assume_extent(i, 2), op.node.get<int64_t>(count));
}

Value joined_heads(const Expansion& op, const Heads& heads) {
  return op("Reshape",
            {swap_heads_and_tokens(op, heads.value), op.list({0, 0, heads.count * heads.width})});
}

Heads after_past(const Expansion& op, Heads heads, size_t past) {
  if (op.node.has_input(past))
    heads.value = op("Concat", {op.input(past), heads.value}, {{"axis", int64_t{2}}});
  return heads;
}

/// Each head once for each head of queries in its group.
Value for_each_query_head(const Expansion& op, const Heads& heads, int64_t count) {
  if (heads.count == count) return heads.value;
  Site::require(heads.count > 0 && count % heads.count == 0);
  const Value copies =
      op("Expand", {op.unsqueezed(heads.value, {2}), op.list({1, 1, count / heads.count, 1, 1})});
  return op("Reshape", {copies, op.list({0, count, -1, heads.width})});
}

/// Which causal queries see all keys, whatever their position.
enum class Unmasked : uint8_t { None, SingleQuery, LastQuery };

/// The mask, with the lowest number for each key that lies more than `past` after its query.
Value made_causal(const Expansion& op, const std::optional<Value>& mask, const Heads& queries,
                  const Heads& keys, const Value& past, Unmasked unmasked) {
  const Value query = op.unsqueezed(op.positions(queries.value, 2), {1});
  Value hidden = op("Less", {op("Add", {query, past}), op.positions(keys.value, 2)});
  if (unmasked != Unmasked::None) {
    const Value count =
        unmasked == Unmasked::SingleQuery ? op.integer(1) : op("Add", {query, op.integer(1)});
    hidden = op("And", {hidden, op("Less", {count, op.extent(queries.value, 2)})});
  }
  return op("Where", {hidden, op.number(kLowest), mask.value_or(op.number(0))});
}

Heads attend(const Expansion& op, const Heads& queries, const Heads& keys, const Heads& values,
             const std::optional<Value>& mask) {
  const float given = op.node.get("scale", 0.0F);
  const float scale = given != 0 ? given : 1 / std::sqrt(static_cast<float>(queries.width));
  const Value columns = op("Transpose", {for_each_query_head(op, keys, queries.count)},
                           {{"perm", Shape{0, 1, 3, 2}}});
  Value scores = op("Mul", {op("MatMul", {queries.value, columns}), op.number(scale)});
  if (mask) scores = op("Add", {scores, *mask});
  const Value weights = op("Softmax", {scores}, {{"axis", int64_t{-1}}});
  return {op("MatMul", {weights, for_each_query_head(op, values, queries.count)}), queries.count,
          values.width};
}

Value length_of_past(const Expansion& op, size_t past) {
  return op.node.has_input(past) ? op.extent(op.input(past), 2) : op.integer(0);
}

std::vector<Value> standard_attention(const Expansion& op) {
  op.require_no_inputs_from(6);
  Site::require(op.node.understood() && op.node.get("softcap", 0.0F) == 0 &&
                op.node.get<int64_t>("softmax_precision", 1) == 1);
  const Heads queries = as_heads(op, op.input(0), 0, "q_num_heads");
  const Heads keys = after_past(op, as_heads(op, op.input(1), 1, "kv_num_heads"), 4);
  const Heads values = after_past(op, as_heads(op, op.input(2), 2, "kv_num_heads"), 5);
  std::optional<Value> mask;
  if (op.node.has_input(3)) {
    mask = op.input(3);
    if (op.seen.at(mask->name).element == ElementType::Bool)
      mask = op("Where", {*mask, op.number(0), op.number(kLowest)});
  }
  const bool is_recent = op.release >= kFirstReleaseWithZeroRows;
  if (op.is_set("is_causal")) {
    if (!op.release && !op.node.has_input(4))
      Site::require(op.assume_extent(0, op.assume_rank(0) - 2) > 1);
    mask = made_causal(op, mask, queries, keys, length_of_past(op, 4),
                       is_recent && !op.node.has_input(4) ? Unmasked::None : Unmasked::SingleQuery);
  }
  Site::require(op.release || !op.node.has_input(3));
  Heads result = attend(op, queries, keys, values, mask);
  if (is_recent && mask && op.node.has_input(3)) {
    const Value live = op.cast(op("Less", {op.number(kLowest), *mask}), ElementType::Float);
    const Value has_key = op("Less", {op.number(0), op("ReduceSum", {live, op.list({-1})})});
    result.value = op("Where", {has_key, result.value, op.number(0)});
  }
  return {op.assume_rank(0) == 4 ? result.value : joined_heads(op, result), keys.value,
          values.value};
}

/// `bounds` starts with the end of each sequence. If it has two elements for each, their starts
/// follow. Anything else that follows, as the offsets for packed sequences do, is ignored.
Value within_bounds(const Expansion& op, const Value& bounds, const Heads& keys) {
  const Value count = op.unsqueezed(op.extent(keys.value, 0), {0});
  const Value twice = op("Add", {count, count});
  const Value has_starts = op.cast(op("Equal", {op("Shape", {bounds}), twice}), ElementType::Int64);
  const auto part = [&](const Value& list, const Value& start, const Value& end) {
    return op.unsqueezed(op("Slice", {list, start, end}), {1, 2, 3});
  };
  const Value doubled = op("Concat", {bounds, bounds}, {{"axis", int64_t{0}}});
  const Value starts = part(op("Mul", {doubled, has_starts}), count, twice);
  const Value key = op.positions(keys.value, 2);
  return op("And", {op("Less", {key, part(bounds, op.list({0}), count)}),
                    op("Not", {op("Less", {key, starts})})});
}

/// Returns where the mask `given`, of rank 2 or 3, is positive. ONNX Runtime ignores a mask of rank
/// 2 that has one column.
Value find_live_keys(const Expansion& op, const Value& given, size_t rank) {
  Value live =
      op("Less", {op.integer(0), op.unsqueezed(given, rank == 2 ? Shape{1, 2} : Shape{1})});
  if (rank != 2 || op.node.op_type != "Attention") return live;
  return op("Or", {live, op("Less", {op.extent(given, 1), op.integer(2)})});
}

/// What ONNX Runtime's operators add to their scores. Input `padding` has the bounds of each
/// sequence, or is positive at each live key.
std::optional<Value> mask_of_keys(const Expansion& op, size_t padding, const Heads& queries,
                                  const Heads& keys, const Value& past) {
  constexpr size_t kBias = 5;
  std::optional<Value> mask;
  if (op.node.has_input(padding)) {
    const Value given = op.cast(op.input(padding), ElementType::Int64);
    const size_t rank = op.assume_rank(padding);
    Site::require(rank >= 1 && rank <= 3);
    const Value live = rank == 1 ? within_bounds(op, given, keys) : find_live_keys(op, given, rank);
    mask =
        op("Where", {live, op.number(0), op.number(op.node.get("mask_filter_value", -10000.0F))});
  }
  if (op.is_set("unidirectional"))
    mask = made_causal(op, mask, queries, keys, past, Unmasked::LastQuery);
  if (op.node.has_input(kBias)) mask = mask ? op.plus_input(*mask, kBias) : op.input(kBias);
  return mask;
}

/// With its own product for the queries, keys and values.
std::vector<Value> ort_attention(const Expansion& op) {
  op.require_no_inputs_from(6);
  Site::require(!op.node.has_input(4) && !op.is_set("do_rotary"));
  const Shape widths = op.node.get("qkv_hidden_sizes", Shape(3, op.assume_extent(1, 1) / 3));
  const Value all = op.plus_input(op("MatMul", {op.input(0), op.input(1)}), 2);
  int64_t end = 0;
  const std::vector<Heads> parts = each(widths, [&](int64_t width) {
    const int64_t start = std::exchange(end, end + width);
    return split_heads(op, op.features(all, start, end), width, op.node.get<int64_t>("num_heads"));
  });
  const std::optional<Value> mask = mask_of_keys(op, 3, parts.at(0), parts.at(1), op.integer(0));
  return {joined_heads(op, attend(op, parts.at(0), parts.at(1), parts.at(2), mask))};
}

std::vector<Value> multi_head_attention(const Expansion& op) {
  constexpr size_t kBias = 3;
  op.require_no_inputs_from(8);
  int64_t end = 0;
  std::vector<Heads> parts;
  for (const size_t i : {0, 1, 2}) {
    Value x = op.input(i);
    if (op.node.has_input(kBias)) {
      Site::require(op.assume_rank(i) == 3);
      const int64_t start = std::exchange(end, end + op.assume_extent(i, 2));
      x = op("Add", {x, op.features(op.input(kBias), start, end)});
    }
    // Keys and values that come in heads have the head count and width of the queries.
    parts.push_back(i > 0 && op.assume_rank(i) == 4 ? Heads{x, parts[0].count, parts[0].width}
                                                    : as_heads(op, x, i, "num_heads"));
  }
  const Heads keys = after_past(op, parts[1], 6);
  const Heads values = after_past(op, parts[2], 7);
  const std::optional<Value> mask = mask_of_keys(op, 4, parts[0], keys, length_of_past(op, 6));
  return {joined_heads(op, attend(op, parts[0], keys, values, mask)), keys.value, values.value};
}

/// The tables are [batch, tokens, half of the features that turn].
Value rotated(const Expansion& op, const Value& cosines, const Value& sines) {
  const Heads x = as_heads(op, op.input(0), 0, "num_heads");
  const auto given = op.node.get<int64_t>("rotary_embedding_dim");
  const int64_t width = given != 0 ? given : x.width;
  const bool pairs = op.is_set("interleaved");
  const Value real = op.features(x.value, 0, pairs ? width : width / 2, pairs ? 2 : 1);
  const Value imaginary = op.features(x.value, pairs ? 1 : width / 2, width, pairs ? 2 : 1);
  const auto times = [&](const Value& part, const Value& table) {
    return op("Mul", {part, op.unsqueezed(table, {1})});
  };
  std::vector parts{op("Sub", {times(real, cosines), times(imaginary, sines)}),
                    op("Add", {times(real, sines), times(imaginary, cosines)})};
  const std::vector<Attribute> last{{"axis", int64_t{-1}}};
  if (pairs) {
    for (Value& part : parts) part = op.unsqueezed(part, {4});
    parts = {op("Reshape", {op("Concat", parts, last), op.list({0, 0, 0, width})})};
  }
  if (width < x.width) parts.push_back(op.features(x.value, width, x.width));
  const Heads result{op("Concat", parts, last), x.count, x.width};
  return op.assume_rank(0) == 4 ? result.value : joined_heads(op, result);
}

std::vector<Value> rotary_embedding(const Expansion& op) {
  Site::require(op.node.understood());
  const auto table = [&](size_t i) {
    return op.node.has_input(3) ? op("Gather", {op.input(i), op.input(3)}) : op.input(i);
  };
  return {rotated(op, table(1), table(2))};
}

}  // namespace

std::span<const FusedOperator> fused_attention_operators() {
  static constexpr auto kTable = std::to_array<FusedOperator>({
      {"", "Attention", standard_attention},
      {"", "RotaryEmbedding", rotary_embedding},
      {kOrtDomain, "Attention", ort_attention},
      {kOrtDomain, "MultiHeadAttention", multi_head_attention},
  });
  return kTable;
}

}  // namespace tensormend::onnx_io
