#include "compiler/library/print_tables.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/codegen/nest_printer.h"
#include "compiler/cpu/print_c.h"
#include "compiler/sizing.h"
#include "onnx_io/dataflow.h"
#include "onnx_io/node_digest.h"
#include "onnx_io/weights.h"
#include "runtime/host/checksum.h"
#include "runtime/host/tables.h"

namespace tensormend::native {
namespace {

using onnx_io::Part;

constexpr std::string_view kDeclarations =
#include "tables.h.inc"
    ;

TmMemory memory_in_tables(Memory memory) {
  constexpr std::array kMemories{kTmArena, kTmEmbedded, kTmDerived, kTmTemporary, kTmScratch};
  return kMemories.at(std::to_underlying(memory));
}

/// The values that a runtime holds from the start.
onnx_io::NameSet stored_names(const onnx_io::Import& import) {
  onnx_io::NameSet names;
  for (const onnx_io::StoredTensor& tensor : import.model.graph.initializers)
    names.insert(tensor.name);
  for (const onnx_io::Node& node : import.model.graph.nodes) {
    if (node.is("Constant")) names.insert_range(node.outputs);
  }
  std::erase_if(names, [&](const std::string& name) { return !import.constants.contains(name); });
  return names;
}

/// Of what the tables do not tell: the parts' nodes, and the rest of the model. Two models with the
/// same parts need two domains, since ONNX Runtime takes each only once.
Digest digest_of(const onnx_io::Model& model, std::span<const Part> parts) {
  Digest digest =
      Digest::of(fmt::format("{} {}", model.opset(), std::views::transform(parts, &Part::nodes)));
  for (const onnx_io::StoredTensor& tensor : model.graph.initializers)
    digest = digest.then(onnx_io::digest_of(tensor));
  for (const onnx_io::Node& node : model.graph.nodes) {
    digest =
        digest.then(Digest::of(fmt::format("{} {} {}", node.op_type, node.inputs, node.outputs)))
            .then(operation_digest(node).value_or(Digest()));
  }
  return digest;
}

std::string symbol_of_graph(std::string domain) {
  std::ranges::replace(domain, '.', '_');
  return domain;
}

/// New registers for constants.
Sizing::Registers constants_in(Sizing& sizing, const Shape& values) {
  Sizing::Registers places;
  for (const int64_t value : values) {
    places.push_back(static_cast<int32_t>(sizing.registers.size()));
    sizing.registers.push_back(value);
  }
  return places;
}

class TablePrinter {
 public:
  explicit TablePrinter(const onnx_io::Import& import) : import_(import), weights_(import) {}

  /// Two fields: the address of a new array, and its length.
  template <std::ranges::range Elements>
  std::string list(std::string_view type, const Elements& elements) {
    return fmt::format("{}, {}", array(type, elements), std::ranges::size(elements));
  }

  std::string version(const LibraryVersion& version, std::span<const Part> parts) {
    std::vector<std::string> entries;
    size_t buffers = 0;
    size_t registers = 0;
    size_t port_count = 0;
    for (const auto& [part, code] : std::views::zip(parts, version.parts)) {
      std::vector<std::string> programs;
      for (const Blueprint& blueprint : code) {
        Sizing sizing = sizing_of(blueprint, Ports::Bound);
        programs.push_back(program(blueprint, sizing, part));
        buffers = std::max(buffers, blueprint.plan.buffers.size());
        registers = std::max(registers, sizing.registers.size());
      }
      port_count = std::max(port_count, part.inputs.size() + part.outputs.size());
      const std::array lists{ports(part.inputs), ports(part.outputs),
                             list("struct TmProgram", programs)};
      entries.push_back(fmt::format(
          "{{{:?}, {}, {}, {:?}}}", onnx_io::part_name(entries.size()), fmt::join(lists, ", "),
          import_.dynamic() ? fmt::format("{:?}", onnx_io::question_name(entries.size())) : "0",
          onnx_io::get_checkpoint_name(entries.size())));
    }
    const cpu::Isa& isa = *cpu::find_isa(version.backend->architecture);
    return fmt::format("{{{}, {:d}, {}, {}, {}, {}}}", isa.lanes, isa.without_vnni != nullptr,
                       list("struct TmPart", entries), buffers, registers, port_count);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  /// The name of an array with this initializer. Equal ones are defined once.
  std::string define(std::string_view type, const std::string& initializer) {
    const auto [entry, is_new] = names_.try_emplace(Digest::of(initializer).then(Digest::of(type)),
                                                    fmt::format("t{}", names_.size()));
    if (is_new)
      text_ += fmt::format("static const {} {}[] = {};\n", type, entry->second, initializer);
    return entry->second;
  }

  template <std::ranges::range Elements>
  std::string array(std::string_view type, const Elements& elements) {
    if (std::ranges::empty(elements)) return "0";
    return define(type, fmt::format("{{{}}}", fmt::join(elements, ", ")));
  }

  std::string embedded(const Value& value) {
    std::string bytes;
    for (const Array data = value.program ? weights_(value.program) : value.stored;
         const std::byte byte : data.bytes)
      bytes += fmt::format("\\{:o}", std::to_underlying(byte));
    return define("__attribute__((aligned(64))) char", '"' + bytes + '"');
  }

  std::string ports(std::span<const std::string> names) {
    std::vector<std::string> entries;
    for (const std::string& name : names) {
      const ElementType type = import_.type_of(name);
      entries.push_back(fmt::format(
          "{{{}, {}, {:d}, {}UL}}", std::to_underlying(type), size_of(type), stored_.contains(name),
          stored_.contains(name) ? host::checksum(import_.constants.at(name).array.bytes) : 0));
    }
    return list("struct TmPort", entries);
  }

  /// The part's input that has a constant's bytes, if there is one.
  [[nodiscard]] std::optional<size_t> input_with(const Value& constant, const Part& part) const {
    const Input* weight = constant.program ? constant.program->variable() : nullptr;
    const std::span bytes =
        weight == nullptr ? constant.stored.bytes : import_.constants.at(weight->name).array.bytes;
    for (const auto& [i, name] : std::views::enumerate(part.inputs)) {
      if (!stored_.contains(name) || bytes.empty()) continue;
      const Array& given = import_.constants.at(name).array;
      if (given.bytes.data() == bytes.data() && given.bytes.size() == bytes.size()) return i;
    }
    return std::nullopt;
  }

  std::string buffers(const Blueprint& blueprint, const Sizing& sizing, const Part& part) {
    const Plan& plan = blueprint.plan;
    std::map<size_t, std::pair<TmMemory, size_t>> bound;
    for (const Port& port : plan.inputs)
      bound[port.buffer] = {kTmInput,
                            std::ranges::find(part.inputs, port.name) - part.inputs.begin()};
    for (const auto& [i, port] : std::views::enumerate(plan.outputs)) {
      if (plan.buffers[port.buffer].memory == Memory::Arena)
        bound.try_emplace(port.buffer, kTmOutput, i);
    }
    std::vector<std::string> entries;
    for (const auto& [buffer, value] : std::views::zip(plan.buffers, blueprint.values)) {
      std::pair<TmMemory, size_t> place(memory_in_tables(buffer.memory),
                                        sizing.offsets[entries.size()]);
      if (bound.contains(entries.size())) place = bound.at(entries.size());
      if (const auto input = place.first == kTmEmbedded ? input_with(value, part) : std::nullopt)
        place = {kTmInput, *input};
      entries.push_back(fmt::format("{{{}, {}, {}}}", std::to_underlying(place.first), place.second,
                                    place.first == kTmEmbedded ? embedded(value) : "0"));
    }
    return list("struct TmBuffer", entries);
  }

  std::string launch(const Launch& launch, Sizing::Registers sizes, Sizing& sizing) {
    if (const auto* check = std::get_if<RangeCheck>(&launch.work)) {
      const Port& indices = check->indices;
      sizes.insert_range(sizes.end() - 1,
                         constants_in(sizing, {static_cast<int64_t>(size_of(indices.type))}));
      const std::string buffers = list("long", std::array{indices.buffer});
      return fmt::format("{{0, {}, {}, 0}}", buffers, list("int", sizes));
    }
    const auto* call = std::get_if<KernelCall>(&launch.work);
    if (call == nullptr) throw InternalError("a library cannot run {}", launch.label);
    if (declared_.insert(call->symbol).second)
      text_ += fmt::format("void {}({});\n", call->symbol, cpu::kKernelParameters);
    const std::string buffers = list("long", call->buffers);
    return fmt::format("{{{}, {}, {}, {}}}", call->symbol, buffers, list("int", sizes),
                       call->extents.size());
  }

  std::string launches(const Plan& plan, Sizing& sizing) {
    std::vector<std::string> derivations;
    for (const Launch& one : plan.derivations)
      derivations.push_back(
          launch(one, constants_in(sizing, std::get<KernelCall>(one.work).extents), sizing));
    std::vector<std::string> others;
    for (size_t i = 0; i < plan.launches.size(); ++i)
      others.push_back(launch(plan.launches[i], sizing.launches[i], sizing));
    const std::string first = list("struct TmLaunch", derivations);
    return fmt::format("{}, {}", first, list("struct TmLaunch", others));
  }

  std::string tensors(std::span<const Sizing::Tensor> all) {
    std::vector<std::string> entries;
    for (const Sizing::Tensor& tensor : all) {
      const std::string extents = list("int", tensor.extents);
      entries.push_back(fmt::format("{{{}, {}}}", extents, list("int", tensor.elements)));
    }
    return array("struct TmTensor", entries);
  }

  /// The part's constants are no ports of its plan.
  std::vector<Sizing::Tensor> inputs_of(const Part& part, const Plan& plan, Sizing& sizing) const {
    std::vector<Sizing::Tensor> all;
    for (const std::string& name : part.inputs) {
      const auto port = std::ranges::find(plan.inputs, name, &Port::name);
      all.push_back(
          port != plan.inputs.end()
              ? sizing.inputs[port - plan.inputs.begin()]
              : Sizing::Tensor{constants_in(sizing, import_.constants.at(name).array.shape)});
    }
    return all;
  }

  std::string program(const Blueprint& blueprint, Sizing& sizing, const Part& part) {
    const Plan& plan = blueprint.plan;
    const std::array fields{tensors(inputs_of(part, plan, sizing)),
                            tensors(sizing.outputs),
                            buffers(blueprint, sizing, part),
                            launches(plan, sizing),
                            array("long", std::views::transform(plan.outputs, &Port::buffer)),
                            list("long", std::views::transform(plan.watched, &Port::buffer))};
    Sizing::Registers words;
    for (const auto& [opcode, result, left, right] : sizing.instructions)
      words.insert(words.end(), {std::to_underlying(opcode), result, left, right});
    const std::string registers = list("long", sizing.registers);
    return fmt::format("{{{}, {}, {}, {}, {}, {}, {}, {}}}", registers, sizing.symbols,
                       list("int", words), fmt::join(fields, ", "), sizing.arena_bytes,
                       sizing.scratch_bytes, plan.derived_bytes, plan.temporary_bytes);
  }

  const onnx_io::Import& import_;
  onnx_io::DerivedWeights weights_;
  onnx_io::NameSet stored_ = stored_names(import_);
  std::string text_;
  std::map<Digest, std::string> names_;
  std::set<std::string> declared_;
};

}  // namespace

Tables print_tables(const onnx_io::Import& import, std::span<const Part> parts,
                    std::span<const LibraryVersion> versions) {
  TablePrinter printer(import);
  std::vector<std::string> entries;
  for (const LibraryVersion& version : versions) entries.push_back(printer.version(version, parts));
  const std::string all = printer.list("struct TmVersion", entries);
  const std::string domain =
      onnx_io::part_domain(Digest::of(printer.text()).then(digest_of(import.model, parts)));
  return {fmt::format("{}{}const struct TmGraph {} = {{{:?}, {}, {}, {:d}}};\n", kDeclarations,
                      printer.text(), symbol_of_graph(domain), domain, all, literal(kFiniteBound),
                      import.model.is_body),
          domain};
}

std::string print_index(std::span<const std::string> domains) {
  std::string declarations;
  std::string entries;
  for (const std::string& domain : domains) {
    declarations += fmt::format("extern const struct TmGraph {};\n", symbol_of_graph(domain));
    entries += fmt::format("&{}, ", symbol_of_graph(domain));
  }
  return fmt::format("{}{}const struct TmGraph* const tensormend_graphs[] = {{{}0}};\n",
                     kDeclarations, declarations, entries);
}

}  // namespace tensormend::native
