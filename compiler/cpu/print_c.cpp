#include "compiler/cpu/print_c.h"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "compiler/codegen/nest_printer.h"
#include "compiler/cpu/runs.h"
#include "compiler/cpu/spread.h"

namespace tensormend::native::cpu {
namespace {

constexpr std::string_view kIndexPrelude =
#include "prelude_index.c.inc"
    ;

constexpr std::string_view kPrelude =
#include "prelude.c.inc"
    ;

constexpr std::string_view kPrelude64 =
#include "prelude64.c.inc"
    ;

constexpr std::string_view kIntegerPrelude =
#include "prelude_integer.c.inc"
    ;

constexpr std::string_view kElementaryFunctions =
#include "prelude_elementary.c.inc"
    ;

constexpr std::string_view kHalfPrelude =
#include "prelude_half.c.inc"
    ;
constexpr std::string_view kNarrowPrelude =
#include "prelude_narrow.c.inc"
    ;

constexpr std::string_view kRunPrelude =
#include "prelude_runs.c.inc"
    ;

std::string prelude_for(const Kernel& kernel) {
  if (kernel.float64) return fmt::format("{}{}", kPrelude64, kHalfPrelude);
  if (kernel.nests.front().integer) return fmt::format("{}{}", kIndexPrelude, kIntegerPrelude);
  return fmt::format("{}{}{}{}{}{}", kIndexPrelude, kPrelude, kRunPrelude, kElementaryFunctions,
                     kHalfPrelude, kNarrowPrelude);
}

/// A masked load may reach this far into the array of zeros for each of its loops.
constexpr int64_t kMaxReach = 1 << 18;

/// Every number is a vector; without a vector loop only the first lane counts.
class VectorPrinter final : public NestPrinter {
 public:
  VectorPrinter(const Nest& printed, const Kernel& kernel, int64_t width, int64_t& zeros)
      : NestPrinter(printed, kernel.parameters, "vec", "long"),
        width_(width),
        float64_(kernel.float64),
        zeros_(zeros),
        lanes_{.variable = nest.variables().size()} {
    if (nest.has(Loop::Kind::Vector)) lanes_ = nest.loops.back();
    if (float64_ || nest.integer) return;
    const auto runs_of = [&](std::vector<Access> accesses) {
      std::erase_if(accesses, [&](const Access& access) {
        return converts(access) ||
               spread_of(access, lanes_, nest, width_).kind != Spread::Kind::Scattered;
      });
      return runs_among(accesses, lanes_, nest, width_);
    };
    loaded_runs_ = runs_of(accesses_of(nest.value));
    stored_runs_ = runs_of({nest.store});
  }

 private:
  [[nodiscard]] std::string constant(float value) const override {
    return fmt::format("splat({})", literal(value));
  }

  [[nodiscard]] std::string coefficient(double value) const override {
    return float64_ ? fmt::format("{:#}", value) : NestPrinter::coefficient(value);
  }

  std::string count(const Index& index) override {
    if (!index.mentions(lanes_.variable))
      return define(fmt::format("splat({})", scopes.index(index)));
    return by_lane("vec", fmt::format("count {}", index), [&] { return scopes.index(index); });
  }

  std::string lane_count() {
    return lanes_.dynamic ? "(int)" + scopes.index(lanes_.count()) : fmt::to_string(lanes_.extent);
  }

  void prefetch(const Access& access) override {
    for (const int64_t further : std::set{0Z, access.ahead}) {
      scopes.add(fmt::format("__builtin_prefetch(b{} + {}, 0, 2);", access.buffer,
                             scopes.index(access.at.front() + further)));
    }
  }

  std::string across_lanes(const std::string& sum) override {
    return define(fmt::format("across_{}(blend(IOTA < {}, {}, {}))", nest.reducer, lane_count(),
                              sum, constant(nest.identity())));
  }

  std::string select(const Mask& where, const std::string& then,
                     const std::string& otherwise) override {
    if ((variables_in(where) & lanes_.index().variables()) == 0) {
      return NestPrinter::select(where, then, otherwise);
    }
    return define(fmt::format("blend({}, {}, {})", lane_mask(where), then, otherwise));
  }

  std::string lane_mask(const Mask& where) {
    if (std::ranges::all_of(where.conditions(),
                            std::bind_back(&Index::is_affine_in, lanes_.variable))) {
      const auto holds = [&](const Index& condition) {
        const int64_t slope = condition.coefficient(lanes_.variable);
        return fmt::format("(IOTA * {} + (int)({}) >= 0)", slope,
                           scopes.index(condition - lanes_.index() * slope));
      };
      return fmt::to_string(fmt::join(each(where.conditions(), holds), " & "));
    }
    return by_lane("ivec", fmt::to_string(where.conditions()),
                   [&] { return fmt::format("-({})", scopes.condition(where)); });
  }

  /// A vector that a loop fills. `key` tells what it holds.
  std::string by_lane(std::string_view type, const std::string& key,
                      const std::function<std::string()>& element) {
    if (scopes.remembered(key).empty()) {
      const std::string name = scopes.remembered(key) = scopes.declare(type, "{0}");
      scopes.open(lanes_);
      scopes.add(fmt::format("{}[i{}] = {};", name, lanes_.variable, element()));
      scopes.close();
    }
    return scopes.remembered(key);
  }

  static std::string key_of(const Access& access) {
    return fmt::format("{} {} {}", access.buffer, access.at, access.where.conditions());
  }

  std::string look_up(const Lookup& op) override {
    const Access index = op.index.substitute(instance);
    const Access table = op.table.substitute(instance);
    if (!index.mentions(lanes_.variable) && table.where.always() &&
        spread(op.table).kind == Spread::Kind::Consecutive) {
      return define(fmt::format("load{}(b{} + {}{}, {})", suffix_for(table), table.buffer,
                                scopes.index(table.at.front() - lanes_.index()), row_of(op),
                                lane_count()));
    }
    return by_lane("vec", fmt::format("{} {} {}", key_of(table), key_of(index), op.stride),
                   [&] { return element(table, row_of(op)); });
  }

  std::string load(const Access& given) override {
    using enum Spread::Kind;
    const Access access = given.substitute(instance);
    if (access.where.never()) return constant(0);
    if (reads_bundles(access)) {
      return access.mentions(lanes_.variable)
                 ? define(fmt::format(
                       "(vec){}", by_lane("ivec", key_of(access), [&] { return element(access); })))
                 : define(fmt::format("splat_bundle({})", address(given, 0, kBundle)));
    }
    if (converts(access) && !access.mentions(lanes_.variable))
      return define(fmt::format("splat({})", element(access)));
    const auto [kind, across] = spread(given);
    if (kind == Same) return define(fmt::format("splat(*({}))", address(given, 0, 1)));
    if (kind == Window) return window(given, across);
    if (kind == Masked) return masked_load(given);
    if (const auto [run, member] = place_among(loaded_runs_, access); run != nullptr) {
      const std::string block =
          scopes.define(scopes.depth(), "Block", fmt::format("load_run({})", arguments_for(*run)));
      return define(fmt::format("{}.vectors[{}]", block, member));
    }
    if (kind == Scattered) return by_lane("vec", key_of(access), [&] { return element(access); });
    return define(fmt::format("load{}({}, {})", suffix_for(access),
                              address(given, across, lanes_.count().range().max), lane_count()));
  }

  std::string masked_load(const Access& access) {
    Access whole{access.buffer, access.at};
    Mask by_lanes;
    for (const Index& condition : access.where.conditions())
      (condition.mentions(lanes_.variable) ? by_lanes : whole.where).require(condition);
    by_lanes = by_lanes.substitute(instance);
    const std::string start = address(whole, lanes_.index(), lanes_.count().range().max);
    if (by_lanes.always()) return define(fmt::format("load({}, {})", start, lane_count()));
    return define(fmt::format("load_where({}, ({}) & (IOTA < {}))", start, lane_mask(by_lanes),
                              lane_count()));
  }

  static std::pair<const Run*, size_t> place_among(std::span<const Run> runs,
                                                   const Access& access) {
    for (const Run& run : runs) {
      if (const auto found = std::ranges::find(run.members, access); found != run.members.end())
        return {&run, found - run.members.begin()};
    }
    return {};
  }

  /// Those that `load_run` and `store_run` share.
  std::string arguments_for(const Run& run) {
    std::vector<std::string> bits;
    for (const Access& member : run.members) {
      bits.push_back(fmt::format(
          "({}) << {}", member.where.always() ? "1" : scopes.condition(member.where), bits.size()));
    }
    const Access& first = run.members.front();
    return fmt::format("b{} + {}, {}, {}, {}, {}, {}", first.buffer,
                       scopes.index(first.at.front() - lanes_.index() * run.stride),
                       scopes.index(run.stride), lane_count(), bits.size(),
                       std::bit_ceil(bits.size()), fmt::join(bits, " | "));
  }

  /// The steps of an unrolled reduction join the window if they fit, and then share one load.
  std::string window(const Access& access, Index across) {
    const Index& offset = access.at.front();
    Position at(instance.size());
    for (const Loop& loop : nest.loops) {
      const Index step = loop.index() * offset.coefficient(loop.variable);
      if (!loop.reduces || loop.kind != Loop::Kind::Unrolled || step.range().min < 0 ||
          (variables_in(access.where) & step.variables()) != 0 ||
          !offset.is_affine_in(loop.variable) || (across + step).range().max >= width_) {
        continue;
      }
      across = across + step;
      at[loop.variable] = loop.extent - 1;
    }
    const Index here = across.substitute(instance);
    Shape order(width_);
    int64_t count = 0;
    for (int64_t lane = 0; lane < lanes_.extent; ++lane) {
      at[lanes_.variable] = lane;
      order[lane] = here.evaluate(at);
      count = std::max(count, across.evaluate(at) + 1);
    }
    const std::string loaded =
        define(fmt::format("load({}, {})", address(access, across, count), count));
    return define(fmt::format("permute({}, (ivec){{{}}})", loaded, fmt::join(order, ", ")));
  }

  /// Where an access, less `across`, starts in this instance. It is a pointer that is set outside
  /// the inner loops, plus an offset that is affine in them. Where the mask fails the pointer is to
  /// zeros, so padding costs the inner loops nothing.
  std::string address(const Access& access, const Index& across, int64_t count) {
    const Index offset = access.at.front() - across;
    uint64_t bound = variables_in(access.where);
    for (const Loop& loop : nest.loops) {
      if (!offset.is_affine_in(loop.variable)) bound |= loop.index().variables();
    }
    Index inner;
    for (const Loop& loop : nest.loops) {
      const Index step = loop.index() * offset.coefficient(loop.variable);
      const bool inside = loop.kind == Loop::Kind::Unrolled ||
                          scopes.depth_of(step.variables()) > scopes.depth_of(bound);
      if (inside && (bound & step.variables()) == 0 && step.range().min == 0 &&
          (access.where.always() || step.range().max <= kMaxReach)) {
        inner = inner + step;
      }
    }
    const Index outer = (offset - inner).substitute(instance);
    const Mask where = access.where.substitute(instance);
    std::string start = fmt::format("b{} + {}", access.buffer, scopes.index(outer));
    if (!where.always()) {
      zeros_ = std::max(zeros_, (inner.range().max + count) * (nest.integer ? 2 : 1));
      start = fmt::format("({}) ? {} : (void*)ZEROS", scopes.condition(where), start);
    }
    const size_t depth = scopes.depth_of(outer.variables() | variables_in(where));
    std::string place = fmt::format(
        "{} + {}", scopes.define(depth, fmt::format("{}*", c_type(type_of(access))), start),
        scopes.index(inner.substitute(instance)));
    if (access.ahead != 0 && std::exchange(scopes.remembered("prefetch " + place), "done").empty())
      scopes.add(fmt::format("__builtin_prefetch({} + {});", place, access.ahead));
    return place;
  }

  void store(const std::string& value) override {
    using enum Spread::Kind;
    const Access access = nest.store.substitute(instance);
    if (access.where.never()) return;
    const auto [kind, across] = spread(nest.store);
    if (kind == Same || kind == Consecutive) {
      const std::string start =
          address({access.buffer, nest.store.at, {}, nest.store.ahead}, across, 0);
      return add_where(access.where, kind == Same
                                         ? fmt::format("*({}) = {}[0];", start, value)
                                         : fmt::format("store{}({}, {}, {});", suffix_for(access),
                                                       start, lane_count(), value));
    }
    if (const auto [run, member] = place_among(stored_runs_, access); run != nullptr) {
      // A run is stored with the last of its values.
      std::map<size_t, std::string>& values = waiting_[run];
      if (!values.emplace(member, value).second || values.size() < run->members.size()) return;
      return scopes.add(fmt::format("store_run((vec[{}]){{{}}}, {});", std::bit_ceil(values.size()),
                                    fmt::join(std::views::values(values), ", "),
                                    arguments_for(*run)));
    }
    scopes.open(lanes_);
    // A dot product's int32 needs no conversion.
    const bool is_raw = nest.is_dot() && type_of(access) == ElementType::Int32;
    std::string lane =
        fmt::format("(({}){})[i{}]", is_raw ? "ivec" : "vec", value, lanes_.variable);
    if (is_half(type_of(access))) lane = fmt::format("to_{}({})", type_of(access), lane);
    add_where(access.where,
              fmt::format("b{}[{}] = {};", access.buffer, scopes.index(access.at.front()), lane));
    scopes.close();
  }

  /// Of the functions that load and store a vector of a narrow type.
  [[nodiscard]] std::string suffix_for(const Access& access) const {
    const ElementType type =
        type_of(access) == ElementType::Bool ? ElementType::Uint8 : type_of(access);
    return is_narrow(type) && !nest.integer && !float64_ ? fmt::format("_{}", type) : "";
  }

  const Spread& spread(const Access& access) {
    if (!spreads_.contains(&access)) {
      const Spread found = spread_of(access, lanes_, nest, width_);
      const bool has_vectors =
          converts(access) ? !suffix_for(access).empty() && found.kind == Spread::Kind::Consecutive
                           : found.kind != Spread::Kind::Masked || (!float64_ && !nest.integer);
      spreads_[&access] = has_vectors ? found : Spread{Spread::Kind::Scattered};
    }
    return spreads_.at(&access);
  }

  int64_t width_;  // of a vector
  bool float64_;
  int64_t& zeros_;
  Loop lanes_;
  std::unordered_map<const Access*, Spread> spreads_;
  std::vector<Run> loaded_runs_;
  std::vector<Run> stored_runs_;
  std::map<const Run*, std::map<size_t, std::string>> waiting_;  // the values so far, by member
};

/// A nest with a dynamic tile, for when the tile is whole. A reduction's loads then need no branch,
/// its rows no pointer each, and scattered lanes no loop.
struct WholeTile {
  explicit WholeTile(Nest general) : nest(std::move(general)) {
    for (const Loop& loop : nest.loops) {
      if (nest.term && loop.distinct.dynamic() && loop.extent > kMostPointers &&
          has_plain_rows(loop))
        counts[loop.distinct] = loop.extent;
    }
    if (!counts.empty()) nest.change_accesses(std::bind_front(bind_in, counts));
    if (!nest.has(Loop::Kind::Vector) || !nest.loops.back().dynamic) return;
    Loop& lanes = nest.loops.back();
    const Index count = lanes.count();
    const auto is_scattered = [&](const Access& access) {
      const Spread::Kind kind = spread_of(access, lanes, nest, count.range().max).kind;
      return kind == Spread::Kind::Scattered || kind == Spread::Kind::Masked;
    };
    if (!nest.term && (nest.integer || std::ranges::none_of(nest.loads(), is_scattered))) return;
    lanes.resize(counts[count] = count.range().max);
    nest.substitute(nest.variables());
  }

  Nest nest;
  Binding counts;  ///< For which it is right. None if it gains nothing.

 private:
  /// With more, they do not all stay in registers.
  static constexpr int64_t kMostPointers = 6;

  static void bind_in(const Binding& symbols, Access& access) {
    for (Index& index : access.at) index = index.bind(symbols);
  }
  [[nodiscard]] bool has_plain_rows(const Loop& loop) const {
    return std::ranges::all_of(accesses_of(nest.term), [&](Access access) {
      bind_in({{loop.distinct, loop.extent}}, access);
      return access.where.always() && access.at.front().is_affine_in(loop.variable);
    });
  }
};

/// `body` for each task from `begin` up to `end`. The loops' variables turn as an odometer's
/// wheels.
std::string for_each_task(const Kernel& kernel, const std::string& body) {
  const std::vector<Loop> loops = kernel.parallel_loops();
  std::string start = "long rest = begin;\n";
  std::string step;
  for (const auto& [i, loop] : std::views::enumerate(loops) | std::views::reverse) {
    const std::string name =
        loop.kind == Loop::Kind::Shared ? "shared" : fmt::to_string(loop.index());
    start += fmt::format("long {0} = rest % extents[{1}];\nrest /= extents[{1}];\n", name, i);
    step += fmt::format("if (++{0} < extents[{1}]) continue;\n{0} = 0;\n", name, i);
  }
  return fmt::format("{}for (long task = begin; task < end; ++task) {{\n{}{}}}\n", start, body,
                     step);
}

}  // namespace

std::string print_c(const Kernel& kernel, std::string_view symbol, const Isa& isa) {
  verify(kernel);
  const int64_t width = kernel.float64 ? kFloat64Lanes : isa.lanes;
  Scopes sizes("long");
  for (size_t place = kernel.parallel_loops().size(); const Index& symbol : kernel.symbols())
    sizes.add(fmt::format("const long {} = extents[{}];", symbol, place++));
  std::string pointers;
  for (const auto& [i, parameter] : std::views::enumerate(kernel.parameters)) {
    pointers += fmt::format("{0}* const b{1} = ({0}*)buffers[{1}]", c_type(parameter.type), i);
    pointers += parameter.per_thread == 0
                    ? ";\n"
                    : fmt::format(" + worker * ({});\n", sizes.index(parameter.per_thread));
  }
  std::string body;
  int64_t zeros = 1;
  for (const Nest& nest : kernel.nests) {
    body += "{\n";
    if (nest.has(Loop::Kind::Shared) && !nest.loops.front().once()) {
      body += fmt::format("  const long {} = shared;\n", nest.loops.front().index());
    }
    const auto print = [&](const Nest& one) {
      return VectorPrinter(one, kernel, width, zeros).print();
    };
    if (const WholeTile usual(nest); !usual.counts.empty()) {
      Mask is_whole;
      for (const auto& [count, most] : usual.counts) is_whole.require(count - most);
      body += fmt::format("if ({}) {{\n{}}} else {{\n{}}}\n", sizes.condition(is_whole),
                          print(usual.nest), print(nest));
    } else {
      body += print(nest);
    }
    body += "}\n";
  }
  // The zeros are not static: a compiler that knew them would turn each pointer into a branch.
  return fmt::format(
      "#define LANES {0}\n#define VNNI {7:d}\n{1}\n#define ZEROS {2}_zeros\n"
      "__attribute__((visibility(\"hidden\"), aligned(64))) float ZEROS[{3}];\n\n"
      "void {2}({4}) {{\n{5}{6}}}\n",
      width, prelude_for(kernel), symbol, zeros, kKernelParameters, sizes.text() + pointers,
      for_each_task(kernel, body), isa.without_vnni != nullptr);
}

}  // namespace tensormend::native::cpu
