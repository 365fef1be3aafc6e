#include "compiler/lower.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "mltp/build.h"

#include "compiler/ir/register_tile.h"
#include "compiler/passes/blocks.h"
#include "compiler/passes/dot_operands.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/long_sums.h"
#include "compiler/passes/panels.h"
#include "compiler/passes/stage_graphs.h"
#include "compiler/passes/staged_images.h"

namespace tensormend::native {
namespace {

/// A constant whose elements would be repeated more than this when packed stays as it is.
constexpr double kMaxPackedGrowth = 2;
/// A shorter sum is bound by memory, so fusion saves more than a library's kernel does.
constexpr int64_t kLeastLibraryTerms = 32;
/// With fewer multiply-adds, a stage graph's launches cost more than the library's kernels save.
constexpr double kLeastToTakeApart = 1e8;
constexpr size_t kUnfusedEngines = 2;

std::string text_of_tile(const Nest& nest) {
  Shape tile;
  for (const Loop& loop : nest.loops) {
    if (loop.kind >= Loop::Kind::Unrolled && (!loop.reduces || loop.kind == Loop::Kind::Vector)) {
      tile.push_back(loop.extent);
    }
  }
  return fmt::format("tile {}", fmt::join(tile.empty() ? Shape{1} : tile, "x"));
}

double multiply_adds(const Nest& nest) {
  return nest.factors().empty() ? 0
                                : size_of(each(nest.loops, &Loop::extent)) *
                                      static_cast<double>(nest.is_dot() ? kBundle : 1);
}

Nest flattened(Nest nest, std::span<const Value> values) {
  nest.change_accesses([&](Access& access) {
    const Value& value = values[access.buffer];
    if (!value.packable()) access.at = {value.offset(access.at)};
  });
  return nest;
}

class Lowerer {
 public:
  Lowerer(LoweredModule& lowered, const Backend& backend, Variants variants)
      : lowered_(lowered),
        values_(lowered.values),
        backend_(backend),
        all_(variants == Variants::All) {
    for (const size_t value : std::views::keys(lowered.packings))
      packed_[values_[value].program->digest] = value;
  }

  Task task_of(const RowGroup& group) {
    const auto product = std::ranges::find_if(
        group.stages, [](const Stage& stage) { return stage.product != nullptr; });
    const bool is_chain = group.batches.empty();
    const auto by_library = [&] {
      if (product == group.stages.end()) return std::vector<Variant>();
      return is_chain ? library_variants(group, *product) : taken_apart(group);
    };
    const bool library_first = product != group.stages.end() && backend_.library.leads &&
                               (is_chain ? product->nest.iterations(true) >= kLeastLibraryTerms
                                         : multiply_adds(product->nest) >= kLeastToTakeApart / 2);
    Task task{.group = group};
    if (library_first) task.variants = by_library();
    if (all_ || task.variants.empty()) task.variants.append_range(generated_variants(group));
    if (all_ && !library_first) task.variants.append_range(by_library());
    sign(task);
    return task;
  }

  std::vector<Variant> generated_variants(const RowGroup& group) {
    std::vector<Variant> variants;
    for (const int64_t rows : block_sizes(group)) {
      std::vector<std::vector<Nest>> schedules;
      for (const Nest& nest :
           unscheduled(group, rows, values_, backend_.threads, backend_.block_bytes)) {
        schedules.push_back(backend_.schedules(nest, values_));
      }
      // Further schedules are tried at the likeliest size, and without blocks.
      const bool widely = all_ && (variants.empty() || rows == 0);
      const size_t count = widely ? std::ranges::max(each(schedules, std::ranges::ssize)) : 1;
      for (size_t i = 0; i < count; ++i) {
        std::vector<Nest> nests;
        for (const auto& some : schedules) nests.push_back(some[i < some.size() ? i : 0]);
        variants.push_back(variant_of(group, nests));
      }
      if (!all_) break;
    }
    return variants;
  }

  Variant variant_of(const RowGroup& group, const std::vector<Nest>& nests) {
    std::vector<std::string> labels;
    for (const auto& [stage, nest] : std::views::zip(group.stages, nests)) {
      labels.push_back(fmt::format("{}, {}", label_of(stage), text_of_tile(nest)));
    }
    if (nests.front().has(Loop::Kind::Shared)) {
      const Value& first = values_[nests.front().store.buffer];
      labels.push_back(first.per_thread
                           ? fmt::format("in blocks of {}", first.shape()[group.axes.front()])
                           : "in blocks");
      return {launch_of(nests, fmt::to_string(fmt::join(labels, "; ")))};
    }
    Variant variant;
    for (const auto& [nest, label] : std::views::zip(nests, labels)) {
      variant.push_back(launch_of({nest}, label));
    }
    return variant;
  }

 private:
  [[nodiscard]] Shape block_sizes(const RowGroup& group) const {
    if (group.axes.empty()) return {0};
    // Both as a number of floats.
    double between = 0;
    double weights = 0;
    const auto floats_in = [](const Value& value) {
      return size_of(value.shape()) * static_cast<double>(value.element_bytes()) / sizeof(float);
    };
    for (const Stage& stage : group.stages) {
      if (&stage != &group.stages.back()) between += floats_in(values_[stage.nest.store.buffer]);
      for (const Access& factor : stage.nest.factors()) {
        if (values_[factor.buffer].constant()) weights += floats_in(values_[factor.buffer]);
      }
    }
    const int64_t rows = group.row_count();
    if (!group.batches.empty()) return backend_.stage_graph_sizes(group, between);
    Shape sizes = backend_.block_sizes(rows, sizeof(float) * between / static_cast<double>(rows),
                                       sizeof(float) * weights);
    if (!group.stages.back().nest.loop(group.rows.back()).dynamic) return sizes;
    // Dynamic blocks are evened out as they run, in whole tiles.
    constexpr int64_t kTile = RegisterTile::kUsualRows;
    for (int64_t& size : sizes) size = size < 2 * kTile ? size : ceil_div(size, kTile) * kTile;
    return sizes;
  }

  /// Lays a constant out in the order in which the loops read it.
  void pack(Access& access, const Nest& nest) {
    const Value source = values_[access.buffer];
    Extents shape;
    Indices own;
    Indices renumbered = nest.variables();
    for (const Loop& loop : backend_.packing_order(nest)) {
      if (!Access{.at = access.at}.mentions(loop.variable)) continue;
      renumbered[loop.variable] = Index::variable(shape.size(), loop.count());
      shape.push_back(loop.count());
      own.push_back(loop.index());
    }
    if (shape.dynamic() || std::ranges::any_of(access.at, &Index::dynamic) ||
        !is_allowed(shape.typical()) ||
        size_of(shape.typical()) > kMaxPackedGrowth * size_of(source.shape())) {
      access.at = {source.offset(access.at)};
      return;
    }
    const Access element{access.buffer, substitute(access.at, renumbered)};
    const Tensor packed =
        source.bundled ? view(source.program, chain(shape, Indices{kBundle}),
                              chain(element.at, Indices{Index::variable(shape.size(), kBundle)}))
                       : view(source.program, shape, element.at);
    const auto [entry, is_new] = packed_.emplace(packed->digest, values_.size());
    if (is_new) {
      lowered_.packings[values_.size()] = element;
      values_.push_back(
          {.extents = shape, .type = source.type, .program = packed, .bundled = source.bundled});
    }
    access.buffer = entry->second;
    access.at = {from_digits(own, shape)};
  }

  Launch launch_of(std::vector<Nest> nests, std::string label) {
    Kernel kernel{.float64 = backend_.float64};
    std::vector<size_t> buffers;
    double products = 0;
    for (Nest& nest : nests) {
      nest.change_accesses([&](Access& access) {
        if (values_[access.buffer].packable()) pack(access, nest);
      });
      backend_.finish(nest, values_);
      nest.change_accesses([&](Access& access) {
        const size_t place = std::ranges::find(buffers, access.buffer) - buffers.begin();
        if (place == buffers.size()) {
          const Value& value = values_[buffers.emplace_back(access.buffer)];
          kernel.parameters.push_back({value.bundled ? ElementType::Float : value.type,
                                       value.per_thread ? share_of(value) : Index(0)});
        }
        access.buffer = place;
      });
      products += multiply_adds(nest);
    }
    kernel.nests = std::move(nests);
    backend_.finish_kernel(kernel);
    KernelCall call{"k" + Digest::of(backend_.architecture + to_text(kernel)).hex(),
                    std::move(buffers)};
    backend_.set_grid(call, kernel);
    lowered_.kernels.try_emplace(call.symbol, std::move(kernel));
    return {std::move(label), std::move(call), products};
  }

  [[nodiscard]] std::string label_of(const Stage& stage) const {
    const int64_t summed = stage.nest.iterations(true);
    return fmt::format("{} {}{}", stage.label, values_[stage.nest.store.buffer].shape(),
                       stage.nest.term ? fmt::format(" over {}", summed) : "");
  }

  Launch launch_alone(const Nest& nest, std::string_view label) {
    const Nest scheduled = backend_.schedules(flattened(nest, values_), values_).front();
    return launch_of({scheduled}, fmt::format("{}, {}", label, text_of_tile(scheduled)));
  }

  /// A form's copies, and one of its calls.
  Variant launches_for(const Stage& product, const LibraryForm& form, LibraryCall call) {
    Variant variant;
    for (const Nest& copy : form.copies)
      variant.push_back(launch_alone(copy, "operand of " + label_of(product)));
    if (!form.sizes.empty()) {
      call.sizes = lowered_.call_sizes.size();
      lowered_.call_sizes.push_back(form.sizes);
    }
    variant.emplace_back(label_of(product) + (call.engine.empty() ? "" : ", engine " + call.engine),
                         call, multiply_adds(product.nest));
    return variant;
  }

  /// Of a chain: one for each of the library's engines, fused and then unfused.
  std::vector<Variant> library_variants(const RowGroup& group, const Stage& product) {
    std::vector<Variant> variants;
    for (const LibraryForm& form : library_forms(product, values_, backend_.library, all_)) {
      Variant before;
      Variant after;
      if (form.epilogue)
        after.push_back(launch_alone(*form.epilogue, "epilogue of " + label_of(product)));
      for (const Stage& stage : group.stages) {
        if (&stage != &product)
          (&stage < &product ? before : after).push_back(launch_alone(stage.nest, label_of(stage)));
      }
      const size_t count = !all_ ? 1 : variants.empty() ? form.calls.size() : kUnfusedEngines;
      for (const LibraryCall& call : form.calls | std::views::take(count))
        variants.push_back(chain(before, launches_for(product, form, call), after));
    }
    return variants;
  }

  /// A stage graph with its products in a leading library, and a kernel for what lies between two.
  std::vector<Variant> taken_apart(RowGroup group) {
    if (!backend_.library.leads) return {};
    Variant variant;
    size_t begin = 0;
    const auto generate_up_to = [&](size_t end) {
      if (end > begin)
        variant.append_range(default_variant(part_of(group, begin, end), lowered_, backend_));
    };
    for (size_t i = 0; i < group.stages.size(); ++i) {
      const std::vector<LibraryForm> forms =
          library_forms(group.stages[i], values_, backend_.library);
      if (forms.empty()) continue;
      generate_up_to(i);
      const LibraryForm& form = forms.front();
      variant.append_range(launches_for(group.stages[i], form, form.calls.front()));
      if (form.epilogue) group.stages[i] = {*form.epilogue, "epilogue of " + group.stages[i].label};
      begin = form.epilogue ? i : i + 1;
    }
    generate_up_to(group.stages.size());
    return std::vector(calls_library(variant) ? 1 : 0, variant);
  }

  LoweredModule& lowered_;
  std::vector<Value>& values_;
  const Backend& backend_;
  bool all_;
  std::map<Digest, size_t> packed_;
};

}  // namespace

Index share_of(const Value& value) {
  const int64_t line = static_cast<int64_t>(kAlignment) / value.element_bytes();
  return ceil_div(value.length(), line) * line;
}

std::vector<Nest> unscheduled(const RowGroup& group, int64_t rows, std::vector<Value>& values,
                              int threads, double block_bytes) {
  std::vector<Nest> nests =
      rows == 0 ? std::vector(std::from_range, std::views::transform(group.stages, &Stage::nest))
                : in_blocks(group, rows, values, threads, block_bytes);
  for (Nest& nest : nests) nest = flattened(std::move(nest), values);
  return nests;
}

Variant variant_from(const RowGroup& group, const std::vector<Nest>& nests, LoweredModule& lowered,
                     const Backend& backend) {
  return Lowerer(lowered, backend, Variants::Default).variant_of(group, nests);
}

Variant default_variant(const RowGroup& group, LoweredModule& lowered, const Backend& backend) {
  return Lowerer(lowered, backend, Variants::Default).generated_variants(group).front();
}

bool calls_library(const Variant& variant) {
  return std::ranges::any_of(variant, [](const Launch& launch) {
    return std::holds_alternative<LibraryCall>(launch.work);
  });
}

void sign(Task& task) {
  task.signature = {};
  for (const Launch& launch : std::views::join(task.variants)) {
    if (const auto* kernel = std::get_if<KernelCall>(&launch.work))
      task.signature = task.signature.then(Digest::of(kernel->symbol));
    if (const auto* call = std::get_if<LibraryCall>(&launch.work))
      task.signature = task.signature.then(digest_of(*call));
  }
}

LoweredModule lower_graph(Graph graph, const Backend& backend, Variants variants) {
  for (Value& value : graph.values) {
    if (value.program && !backend.deriver && !backend.float64) value.type = ElementType::Float;
  }
  fix_dot_operands(graph);
  fuse_stages(graph, backend.library.leads);
  split_long_sums(graph);
  if (std::isfinite(backend.cached_bytes)) stage_aliased_images(graph);
  choose_layouts(graph, backend.layouts);
  if (std::isfinite(backend.cached_bytes)) pack_panels(graph);
  const std::vector<std::variant<RowGroup, Launch>> steps =
      find_row_groups(graph, backend.cached_bytes, backend.stage_graph_sizes != nullptr);
  LoweredModule lowered{.values = std::move(graph.values),
                        .guard = std::move(graph.guard),
                        .outline = {backend.target, backend.architecture, backend.threads,
                                    std::move(graph.inputs), std::move(graph.outputs)}};
  lowered.typed_weights = std::move(graph.typed_weights);
  lowered.outline.watched = std::move(graph.watched);
  lowered.outline.defaults = std::move(graph.defaults);
  Lowerer lowerer(lowered, backend, variants);
  for (const auto& step : steps) {
    const auto* group = std::get_if<RowGroup>(&step);
    lowered.tasks.push_back(group != nullptr ? lowerer.task_of(*group)
                                             : Task{.variants = {{std::get<Launch>(step)}}});
  }
  return lowered;
}

}  // namespace tensormend::native
