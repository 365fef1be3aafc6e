#include "compiler/passes/fuse.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "mltp/invert.h"

namespace tensormend::native {
namespace {

/// Beyond these a kernel spills more than it saves, and is slow to compile.
constexpr size_t kMaxTransformLoads = 64;
constexpr size_t kMaxNodes = 200;
/// The atoms of an index, and the numbers within it, can multiply with each view that is composed.
constexpr double kMaxAtoms = 400;
constexpr double kMaxNumber = 0x1p50;
constexpr size_t kMaxLabel = 60;
constexpr size_t kMaxReadersOfAPrologue = 4;

using Place = std::list<Step>::iterator;

bool is_elementwise(const Nest& nest) { return !nest.term && !nest.has(Loop::Kind::Unrolled); }
bool is_transform(const Nest& nest) { return nest.has(Loop::Kind::Unrolled); }

/// Of the largest among some indices.
struct Complexity {
  explicit Complexity(std::span<const Access> loads) {
    for (const Access& load : loads) {
      for (const Index& index : load.at) atoms = std::max(atoms, visit(index));
    }
  }

  double visit(const Index& index) {
    double count = 0;
    for (const auto& [coefficient, atom] : index.multiples()) {
      if (atom->variables == 0) continue;
      // A dynamic range says nothing, and cannot overflow.
      const Range range = atom->dynamic ? Range() : atom->left.range();
      number = std::max(number, static_cast<double>(std::max(range.max, -range.min)));
      using enum Index::Atom::Kind;
      count += (atom->kind == Product ? 0 : 1) + visit(atom->left);
      if (atom->kind != Remainder && atom->kind != Modulus) count += visit(atom->right);
    }
    return count;
  }

  [[nodiscard]] bool composes_with(const Complexity& other) const {
    return atoms == 1 || (atoms * other.atoms <= kMaxAtoms && number * other.number <= kMaxNumber);
  }

  double atoms = 1;
  double number = 1;
};

bool fit_together(const Nest& a, const Nest& b) {
  return nodes_of(a.value).size() + nodes_of(b.value).size() <= kMaxNodes;
}

std::string joined(const std::string& first, const std::string& second) {
  if (first == "view" || first == second) return second;
  return second == "view" || first.size() + second.size() > kMaxLabel ? first
                                                                      : first + "+" + second;
}

/// Whether to compute `stage` within its only reader. Neither computes an element twice.
bool continues(const Nest& stage, const Nest& reader) {
  const std::vector<Access> loads = reader.loads_of(stage.store.buffer);
  if (is_elementwise(stage)) {
    return is_elementwise(reader) && loads.size() == 1 && fit_together(stage, reader) &&
           reader.iterations(false) <= stage.iterations(false);
  }
  const auto aligned = [&](const Access& load) {
    return load.where.always() && std::ranges::all_of(stage.loops, [&](const Loop& loop) {
             return loop.kind != Loop::Kind::Unrolled || load.at[loop.variable] == loop.index();
           });
  };
  return is_transform(stage) && is_transform(reader) && std::ranges::all_of(loads, aligned) &&
         reader.store.at.size() == stage.store.at.size() &&
         loads.size() * stage.loads().size() <= kMaxTransformLoads;
}

/// The same for a function of one load that costs less than a pass over memory.
bool is_prologue(const Nest& stage, const Nest& reader) {
  const auto cheap = [](const Expr& node) {
    return node->as<Call>() == nullptr || node->as<Call>()->function->cheap;
  };
  const std::vector<Expr> nodes = nodes_of(stage.value);
  return is_elementwise(stage) && !reader.term && stage.loads().size() == 1 && nodes.size() <= 4 &&
         std::ranges::all_of(nodes, cheap);
}

class Fusion {
 public:
  Fusion(Graph& graph, bool for_a_library)
      : graph_(graph),
        for_a_library_(for_a_library),
        writers_(graph.values.size()),
        readers_(graph.values.size()) {
    for (auto place = graph.steps.begin(); place != graph.steps.end(); ++place) {
      auto* stage = std::get_if<Stage>(&*place);
      if (stage == nullptr) continue;
      writers_[stage->nest.store.buffer].push_back(place);
      note_reads(*stage);
    }
  }

  /// From the last step to the first, so that a value's readers have already become one.
  void inline_stages(bool (*belongs_in)(const Nest& stage, const Nest& reader),
                     size_t most_readers) {
    for (auto next = graph_.steps.end(); next != graph_.steps.begin();) {
      const auto place = std::prev(next);
      const auto* stage = std::get_if<Stage>(&*place);
      if (stage == nullptr || !is_inlinable(*stage, belongs_in, most_readers)) {
        --next;
        continue;
      }
      const size_t value = stage->nest.store.buffer;
      for (Stage* reader : std::exchange(readers_[value], {})) inline_into(*reader, *stage);
      erase(place);
    }
  }

  void absorb_epilogues() {
    for (auto next = graph_.steps.begin(); next != graph_.steps.end();) {
      const auto place = next++;
      const auto* stage = std::get_if<Stage>(&*place);
      if (stage == nullptr || !is_elementwise(stage->nest)) continue;
      // Other types are stored a lane at a time.
      const ElementType type = graph_.values[stage->nest.store.buffer].type;
      if (type != ElementType::Float && !is_narrow(type)) continue;
      std::vector<Access> loads = stage->nest.loads();
      // The latest operand first, so that the others need not wait in memory for longer.
      std::ranges::sort(loads, std::greater(), &Access::buffer);
      for (const Access& load : loads) {
        if (absorb(place, load)) break;
      }
    }
  }

 private:
  static Stage& stage_at(Place place) { return std::get<Stage>(*place); }

  void note_reads(Stage& stage) {
    for (const Access& load : stage.nest.loads()) readers_[load.buffer].insert(&stage);
  }

  void erase(Place place) {
    Stage& stage = stage_at(place);
    for (const Access& load : stage.nest.loads()) readers_[load.buffer].erase(&stage);
    std::erase(writers_[stage.nest.store.buffer], place);
    graph_.steps.erase(place);
  }

  bool is_inlinable(const Stage& stage, bool (*belongs_in)(const Nest&, const Nest&),
                    size_t most_readers) const {
    const Nest& nest = stage.nest;
    const size_t value = nest.store.buffer;
    const Value& result = graph_.values[value];
    if (result.pinned) return false;
    if (readers_[value].empty()) return true;
    if (result.layout.fixed || nest.term || writers_[value].size() > 1 ||
        !nest.store.where.always() || nest.store.at != coordinates(result.extents) ||
        nest.loops.size() != result.extents.size()) {
      return false;
    }
    const auto stays_small = [&, own = Complexity(nest.loads())](const Stage* reader) {
      return own.composes_with(Complexity(reader->nest.loads_of(value)));
    };
    if (!std::ranges::all_of(readers_[value], stays_small)) return false;
    // Bytes are the cheapest thing to keep in memory, so they go into their producer's store.
    const bool is_view = is_elementwise(nest) && nest.value->as<Load>() != nullptr;
    if (is_byte(result.type) && !is_view) return false;
    if (is_view && for_a_library_ && joins_axes_for_a_matmul(nest)) return false;
    const auto takes_it = [&](const Stage* reader) { return belongs_in(nest, reader->nest); };
    return is_view || (readers_[value].size() <= most_readers &&
                       std::ranges::all_of(readers_[value], takes_it));
  }

  [[nodiscard]] bool joins_axes_for_a_matmul(const Nest& view) const {
    const Access& load = view.value->as<Load>()->access;
    const Value& source = graph_.values[load.buffer];
    const auto multiplies = [](const Stage* reader) {
      return reader->product && reader->product->as<MatMul>() != nullptr;
    };
    // Only a view of a view can have an order that its source's layout lacks.
    const auto is_view = [](Place writer) { return stage_at(writer).label == "view"; };
    const Extents& own = graph_.values[view.store.buffer].extents;
    return own.size() < source.extents.size() && own.product() == source.extents.product() &&
           !source.pinned && readers_[load.buffer].size() == 1 &&
           std::ranges::any_of(writers_[load.buffer], is_view) &&
           std::ranges::all_of(readers_[view.store.buffer], multiplies);
  }

  void inline_into(Stage& reader, const Stage& stage) {
    const auto computed = [&](const Access& load) {
      return masked(substitute(stage.nest.value, load.at), load.where);
    };
    for (Expr* part : {&reader.nest.term, &reader.nest.value}) {
      *part = replace_loads(*part, stage.nest.store.buffer, computed);
    }
    for (Expr& operand : reader.operands) {
      operand = replace_loads(operand, stage.nest.store.buffer, computed);
    }
    for (const Loop& loop : stage.nest.loops) {
      if (loop.kind == Loop::Kind::Unrolled) reader.nest.loop(loop.variable).kind = loop.kind;
    }
    reader.label = joined(stage.label, reader.label);
    note_reads(reader);
  }

  /// For each element of what `load` reads, the point of the reader's loops that reads it. The mask
  /// says whether there is one. Empty if an element may be read twice.
  [[nodiscard]] std::optional<Access> reader_of_each(const Nest& reader, const Access& load) const {
    const Extents& source = graph_.values[load.buffer].extents;
    const Extents points = each(reader.loops, &Loop::count);
    const Complexity complexity({&load, 1});
    if (complexity.number * complexity.number > kMaxNumber) return std::nullopt;
    const std::optional<Indices> guess = guess_inverse(load.at, points, source);
    if (!guess || substitute(*guess, load.at) != coordinates(points)) return std::nullopt;
    Access point{.at = *guess};
    if (points.product() == source.product()) return point;
    point.where.require_inside(point.at, points);
    for (const auto& [read, own] :
         std::views::zip(substitute(load.at, point.at), coordinates(source))) {
      point.where.require_equal(read, own);
    }
    return point;
  }

  /// Moves the stages that write what `load` reads to `place`, and has them do that stage's work.
  bool absorb(Place place, const Access& load) {
    const Stage& epilogue = stage_at(place);
    const size_t value = load.buffer;
    const auto has_room = [&](Place writer) {
      return fit_together(stage_at(writer).nest, epilogue.nest);
    };
    if (graph_.values[value].pinned || writers_[value].empty() || readers_[value].size() > 1 ||
        !load.where.always() || epilogue.nest.loads_of(value).size() > 1 ||
        !std::ranges::all_of(writers_[value], has_room)) {
      return false;
    }
    const std::optional<Access> point = reader_of_each(epilogue.nest, load);
    if (!point) return false;
    for (const auto writer : std::exchange(writers_[value], {})) {
      Stage& stage = stage_at(writer);
      extend(stage.nest, epilogue.nest, *point);
      stage.label = joined(stage.label, epilogue.label);
      note_reads(stage);
      writers_[stage.nest.store.buffer].push_back(writer);
      graph_.steps.splice(place, graph_.steps, writer);
    }
    erase(place);
    return true;
  }

  void extend(Nest& nest, const Nest& epilogue, const Access& point) const {
    const Access here = point.substitute(nest.store.at);
    // Where nothing is stored the epilogue still runs, and must not read outside its operands.
    const Expr moved = change_accesses(substitute(epilogue.value, here.at), [&](Access& access) {
      access.where.require_inside(access.at, graph_.values[access.buffer].extents);
    });
    nest.value = replace_loads(moved, nest.store.buffer, [&](const Access&) { return nest.value; });
    const Mask before = nest.store.where;
    nest.store = epilogue.store.substitute(here.at);
    nest.store.where.require(before).require(here.where);
  }

  Graph& graph_;
  bool for_a_library_;
  std::vector<std::vector<Place>> writers_;
  std::vector<std::set<Stage*>> readers_;
};

}  // namespace

void fuse_stages(Graph& graph, bool for_a_library) {
  Fusion fusion(graph, for_a_library);
  fusion.inline_stages(continues, 1);
  fusion.absorb_epilogues();
  fusion.inline_stages(is_prologue, kMaxReadersOfAPrologue);
}

}  // namespace tensormend::native
