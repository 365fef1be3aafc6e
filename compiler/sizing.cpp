#include "compiler/sizing.h"

#include <algorithm>
#include <ranges>

namespace tensormend::native {
namespace {

/// Gives each index without variables a register, and the instructions that fill it.
class Assembler {
 public:
  Assembler(Sizing& sizing, const std::set<Index>& symbols) : sizing_(sizing) {
    for (const Index& symbol : symbols) known_[symbol] = add(symbol.typical());
    sizing.symbols = static_cast<int32_t>(symbols.size());
    for (const Index& symbol : symbols) {
      apply(Opcode::AtLeast, known_.at(symbol), (*this)(symbol.range().min));
      apply(Opcode::AtLeast, (*this)(symbol.range().max), known_.at(symbol));
    }
  }

  int32_t operator()(const Index& index) {
    if (!known_.contains(index)) {
      const int32_t result = index.is_constant() ? add(index.constant()) : sum(index);
      known_[index] = result;
    }
    return known_.at(index);
  }

  Sizing::Registers operator()(const Indices& indices) {
    Sizing::Registers all;
    for (const Index& index : indices) all.push_back((*this)(index));
    return all;
  }

  int32_t apply(Opcode opcode, int32_t left, int32_t right) {
    const auto [entry, is_new] = applied_.try_emplace({opcode, left, right});
    if (!is_new) return entry->second;
    const Instruction instruction{opcode, add(0), left, right};
    execute({&instruction, 1}, sizing_.registers);
    sizing_.instructions.push_back(instruction);
    return entry->second = instruction.result;
  }

 private:
  int32_t add(int64_t value) {
    sizing_.registers.push_back(value);
    return static_cast<int32_t>(sizing_.registers.size() - 1);
  }

  int32_t apply(Opcode opcode, const Index& left, const Index& right) {
    const int32_t first = (*this)(left);
    return apply(opcode, first, (*this)(right));
  }

  int32_t sum(const Index& index) {
    std::optional<int32_t> total;
    if (index.constant() != 0) total = (*this)(index.constant());
    for (const auto& [coefficient, atom] : index.multiples()) {
      int32_t term = value_of(*atom);
      if (coefficient != 1) term = apply(Opcode::Multiply, term, (*this)(coefficient));
      total = total ? apply(Opcode::Add, *total, term) : term;
    }
    return total.value_or(0);
  }

  int32_t value_of(const Index::Atom& atom) {
    using enum Index::Atom::Kind;
    switch (atom.kind) {
      case Symbol:
        for (const auto& [index, place] : known_) {
          if (place < sizing_.symbols && atom_of(index).number == atom.number) return place;
        }
        throw IrError("no input tells the extent s{}", atom.number);
      case Defined:
        return apply(Opcode::AtLeast, atom.left, Index(1));
      case Quotient:
        return apply(Opcode::Divide, atom.left, Index(atom.number));
      case Ratio:
        return apply(Opcode::Divide, atom.left, atom.divisor);
      case Remainder:
      case Modulus: {
        const Index divisor = atom.kind == Modulus ? atom.divisor : Index(atom.number);
        return apply(Opcode::Add, atom.left, -atom.right * divisor);
      }
      case Minimum:
        return apply(Opcode::Minimum, atom.left, atom.right);
      case Maximum:
        return apply(Opcode::Maximum, atom.left, atom.right);
      case Product:
        return apply(Opcode::Multiply, atom.left, atom.right);
      case Variable:
        break;
    }
    throw InternalError("a size has a variable");
  }

  Sizing& sizing_;
  std::map<Index, int32_t> known_;
  std::map<std::tuple<Opcode, int32_t, int32_t>, int32_t> applied_;
};

/// Those that an input has as an extent or as an element.
std::set<Index> given_symbols(const Blueprint& blueprint) {
  std::set<Index> symbols;
  for (const Port& port : blueprint.plan.inputs) {
    const Value& value = blueprint.values[port.buffer];
    for (const Index& size : chain(value.sizes.value_or(Indices()), value.extents)) {
      if (free_symbols(size).contains(size)) symbols.insert(size);
    }
  }
  return symbols;
}

Indices numbers_of(const Launch& launch, const Blueprint& blueprint) {
  if (const auto* check = std::get_if<RangeCheck>(&launch.work)) {
    const Value& indices = blueprint.values[check->indices.buffer];
    return chain(Indices(indices.extents), Indices{indices.indexed_rows.at(check->extent)});
  }
  if (const auto* product = std::get_if<LibraryCall>(&launch.work))
    return blueprint.call_sizes.at(product->sizes);
  const auto* call = std::get_if<KernelCall>(&launch.work);
  if (call == nullptr) return {};
  const Kernel& kernel = blueprint.kernels.at(call->symbol);
  return chain(each(kernel.parallel_loops(), &Loop::count), kernel.symbols());
}

/// Sets the offsets of some buffers of one memory, and returns its size.
int32_t stack(std::vector<size_t> members, const Blueprint& blueprint, Sizing& sizing,
              Assembler& assemble) {
  const std::vector<Buffer>& buffers = blueprint.plan.buffers;
  const std::vector<Lifetime> lifetimes = lifetimes_of(blueprint.plan);
  std::ranges::stable_sort(members, {}, [&](size_t i) { return buffers[i].offset; });
  const int32_t zero = assemble(0);
  const int32_t alignment = assemble(kAlignment);
  const auto higher = [&](int32_t a, int32_t b) {
    return a == zero || a == b ? b : assemble.apply(Opcode::Maximum, a, b);
  };
  int32_t size = zero;
  std::vector<std::pair<size_t, int32_t>> ends;
  for (const size_t i : members) {
    int32_t& offset = sizing.offsets[i] = zero;
    for (const auto& [below, end] : ends) {
      if (lifetimes[i].overlaps(lifetimes[below])) offset = higher(offset, end);
    }
    const int32_t padded = assemble.apply(Opcode::Add, sizing.bytes[i], assemble(kAlignment - 1));
    const int32_t room = assemble.apply(
        Opcode::Multiply, assemble.apply(Opcode::Divide, padded, alignment), alignment);
    ends.emplace_back(i, assemble.apply(Opcode::Add, offset, room));
    size = higher(size, ends.back().second);
  }
  return size;
}

}  // namespace

Sizing sizing_of(const Blueprint& blueprint, Ports ports) {
  const Plan& plan = blueprint.plan;
  Sizing sizing;
  Assembler assemble(sizing, given_symbols(blueprint));
  for (const Index& extent : blueprint.extents) assemble(extent);
  for (const Index& condition : blueprint.guard.conditions()) {
    const int32_t value = assemble(condition);
    assemble.apply(Opcode::AtLeast, value, assemble(0));
  }
  for (const auto& [all, tensors] :
       {std::pair(&plan.inputs, &sizing.inputs), {&plan.outputs, &sizing.outputs}}) {
    for (const Port& port : *all) {
      const Value& value = blueprint.values[port.buffer];
      tensors->push_back({assemble(value.extents), assemble(value.sizes.value_or(Indices()))});
    }
  }
  for (const Launch& launch : plan.launches)
    sizing.launches.push_back(assemble(numbers_of(launch, blueprint)));

  std::map<Memory, std::vector<size_t>> members;
  for (const auto& [buffer, value] : std::views::zip(plan.buffers, blueprint.values)) {
    const size_t number = sizing.offsets.size();
    const Index elements = value.per_thread ? share_of(value) : value.length();
    sizing.offsets.push_back(assemble(static_cast<int64_t>(buffer.offset)));
    sizing.bytes.push_back(assemble(elements * value.element_bytes()));
    if (ports == Ports::InArena ||
        !std::ranges::contains(chain(plan.inputs, plan.outputs), number, &Port::buffer))
      members[buffer.memory].push_back(number);
  }
  sizing.arena_bytes = stack(members[Memory::Arena], blueprint, sizing, assemble);
  sizing.scratch_bytes = stack(members[Memory::Scratch], blueprint, sizing, assemble);
  // All numbers of a static plan are constants.
  if (sizing.symbols == 0) sizing.instructions.clear();
  return sizing;
}

Sizing sizing_for_own_shapes(const Plan& plan) {
  Sizing sizing{.launches = std::vector<Sizing::Registers>(plan.launches.size())};
  Assembler assemble(sizing, {});
  for (const Port& port : plan.inputs) sizing.inputs.push_back({assemble(Extents(port.shape))});
  for (const Port& port : plan.outputs) sizing.outputs.push_back({assemble(Extents(port.shape))});
  sizing.arena_bytes = assemble(static_cast<int64_t>(plan.arena_bytes));
  sizing.scratch_bytes = assemble(static_cast<int64_t>(plan.scratch_bytes));
  return sizing;
}

}  // namespace tensormend::native
