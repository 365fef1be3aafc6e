#include "runtime/plan/plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

namespace tensormend::native {
namespace {

void require(bool holds, std::string_view fault) {
  if (!holds) throw InputError("{}", fault);
}

void validate_ports(const Plan& plan, std::span<const Port> ports) {
  for (const Port& port : ports) {
    const Shape filled = each(port.shape, [](int64_t extent) { return extent == 0 ? 1 : extent; });
    require(port.buffer < plan.buffers.size() && is_allowed(filled) && size_of(port.type) != 0 &&
                port.bytes() <= plan.buffers[port.buffer].bytes,
            "a tensor does not fit its buffer");
  }
}

void validate_tensor(const Plan& plan, const Strided& tensor) {
  if (tensor.shape.empty()) return;
  const auto forwards = [](int64_t step) { return step >= 0; };
  require(is_allowed(tensor.shape) && tensor.strides.size() == tensor.shape.size() &&
              tensor.offset >= 0 && std::ranges::all_of(tensor.strides, forwards),
          "a product's tensor is ill-formed");
  auto last = static_cast<double>(tensor.offset);
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    last += static_cast<double>(tensor.shape[axis] - 1) * static_cast<double>(tensor.strides[axis]);
  }
  require((last + 1) * sizeof(float) <= static_cast<double>(plan.buffers[tensor.buffer].bytes),
          "a product's tensor does not fit its buffer");
}

void validate_sizing(const Plan& plan, const Sizing& sizing) {
  Sizing::Registers named =
      chain(sizing.offsets, sizing.bytes, std::array{sizing.arena_bytes, sizing.scratch_bytes});
  for (const Sizing::Tensor& tensor : chain(sizing.inputs, sizing.outputs))
    named = chain(std::move(named), tensor.extents);
  for (const Sizing::Registers& launch : sizing.launches) named = chain(std::move(named), launch);
  for (const Instruction& step : sizing.instructions)
    named.insert(named.end(), {step.result, step.left, step.right});
  const auto exists = [&](int32_t place) {
    return place >= 0 && place < std::ssize(sizing.registers);
  };
  const auto has_room = [](const Launch& launch, const Sizing::Registers& numbers) {
    const auto* call = std::get_if<KernelCall>(&launch.work);
    if (std::holds_alternative<RangeCheck>(launch.work)) return !numbers.empty();
    if (const auto* product = std::get_if<LibraryCall>(&launch.work))
      return numbers.empty() || numbers.size() == sizes_of(*product).size();
    return call == nullptr || numbers.size() == call->extents.size() + call->symbols.size();
  };
  require(std::ranges::all_of(named, exists) && sizing.inputs.size() == plan.inputs.size() &&
              sizing.outputs.size() == plan.outputs.size() &&
              sizing.offsets.size() <= plan.buffers.size() &&
              sizing.bytes.size() == sizing.offsets.size() &&
              std::ranges::equal(plan.launches, sizing.launches, has_room),
          "its sizes are ill-formed");
}

std::string text_of(const Buffer& buffer) {
  constexpr std::array kNames{"arena", "const", "derived", "temporary", "scratch"};
  return fmt::format("{}[{:#x}+{}]", kNames.at(std::to_underlying(buffer.memory)), buffer.offset,
                     buffer.bytes);
}

}  // namespace

Plan plain_of(const Plan& plan) {
  Plan plain = plan.plain.at(0);
  plain.constants = plan.constants;
  plain.owner = plan.owner;
  plain.threads = plan.threads;
  return plain;
}

Plan with_plain(Plan fast, Plan plain) {
  std::map<Digest, size_t> offsets;
  std::map<size_t, std::span<const std::byte>> contents;  // by offset
  size_t end = 0;
  for (Plan* plan : {&fast, &plain}) {
    for (size_t i = 0; i < plan->buffers.size(); ++i) {
      if (plan->buffers[i].memory != Memory::Constants) continue;
      const std::span bytes = plan->contents(i);
      const auto [entry, is_new] = offsets.emplace(Digest::of(bytes), end);
      plan->buffers[i].offset = entry->second;
      if (!is_new) continue;
      contents[end] = bytes;
      end = aligned(end + bytes.size());
    }
  }
  const Block all = Block::allocate(end);
  for (const auto& [offset, bytes] : contents)
    std::ranges::copy(bytes, all.bytes.subspan(offset).begin());
  plain.constants = {};
  plain.owner = nullptr;
  fast.plain = {std::move(plain)};
  fast.constants = all.bytes;
  fast.owner = all.owner;
  return fast;
}

Plan with_threads(Plan plan, int threads) {
  if (threads < 1 || threads > kMaxThreads)
    throw InputError("a plan runs on 1 to {} threads, not {}", kMaxThreads, threads);
  if (plan.fixed_threads && threads != plan.threads) {
    throw InputError(
        "this plan of an earlier release runs on {} threads only; compile the model again",
        plan.threads);
  }
  plan.threads = threads;
  return plan;
}

size_t weight_bytes(const Plan& plan) {
  std::set<size_t> read;
  for (const Launch& launch : plan.launches)
    for_each_buffer(launch, [&](size_t buffer) { read.insert(buffer); });
  size_t bytes = 0;
  for (const size_t i : read) bytes += plan.buffers[i].constant() ? plan.buffers[i].bytes : 0;
  return bytes;
}

void validate(const Plan& plan) {
  const std::array rooms{plan.arena_bytes, plan.constants.size(), plan.derived_bytes,
                         plan.temporary_bytes, plan.scratch_bytes};
  for (const auto& [memory, offset, bytes] : plan.buffers) {
    require(std::to_underlying(memory) < rooms.size(), "a buffer has no memory");
    const size_t room = rooms[std::to_underlying(memory)];
    require(offset % kAlignment == 0 && offset <= room && bytes <= room - offset,
            "a buffer lies outside its memory");
  }
  const auto is_constant = [&](size_t buffer) {
    return buffer < plan.buffers.size() && plan.buffers[buffer].memory == Memory::Constants;
  };
  require(plan.threads >= 1 && is_constant(plan.code), "it has no code to run");
  validate_ports(plan, chain(plan.inputs, plan.outputs, plan.watched, plan.defaults));
  for (const Sizing& sizing : plan.sizing) validate_sizing(plan, sizing);
  for (const Port& sum : plan.watched) {
    require(sum.type == ElementType::Float && sum.shape == Shape{1}, "a watched sum is no number");
  }
  require(std::ranges::all_of(plan.defaults, is_constant, &Port::buffer),
          "a default is not constant");
  if (!plan.plain.empty()) {
    const auto alike = [](const Port& a, const Port& b) {
      return a.name == b.name && a.type == b.type && a.shape == b.shape;
    };
    require(std::ranges::equal(plan.outputs, plan.plain[0].outputs, alike),
            "its plain path has other outputs");
    validate(plain_of(plan));
  }
  require(std::ranges::none_of(plan.inputs, is_constant, &Port::buffer), "an input is constant");
  for (const Launch& launch : plan.derivations)
    require(std::holds_alternative<KernelCall>(launch.work), "a derivation is no kernel");
  for (const Launch& launch : chain(plan.derivations, plan.launches)) {
    for_each_buffer(launch, [&](size_t buffer) {
      require(buffer < plan.buffers.size(), "a launch names a buffer that is not there");
    });
    if (const auto* product = std::get_if<LibraryCall>(&launch.work)) {
      for (const Strided* tensor : tensors_of(*product)) validate_tensor(plan, *tensor);
    }
    if (const auto* check = std::get_if<RangeCheck>(&launch.work)) {
      validate_ports(plan, {&check->indices, 1});
    }
    if (const auto* part = std::get_if<OrtCall>(&launch.work)) {
      require(is_constant(part->model), "a part has no model");
      validate_ports(plan, chain(part->weights, part->inputs, part->outputs));
    }
  }
}

std::string to_text(const Plan& plan) {
  constexpr std::array kKinds{"kernel", "library", "onnxruntime", "check"};
  std::string text =
      fmt::format("plan for {} {}, threads {}, arena {} bytes, constants {} bytes\n", plan.target,
                  plan.architecture, plan.threads, plan.arena_bytes, plan.constants.size());
  if (!plan.derivations.empty()) {
    text += fmt::format("{} kernels derive {} bytes of weights at load\n", plan.derivations.size(),
                        plan.derived_bytes);
  }
  if (!plan.sizing.empty()) text += "it takes other shapes too\n";
  if (plan.unmeasured) text += "neither measured nor checked\n";
  for (const auto* ports : {&plan.inputs, &plan.outputs}) {
    for (const Port& port : *ports) {
      text += fmt::format("{} {:?}: {}{} in {}\n", ports == &plan.inputs ? "input" : "output",
                          port.name, port.type, port.shape, text_of(plan.buffers[port.buffer]));
    }
  }
  for (const Launch& launch : plan.launches) {
    text += fmt::format("{} {}\n ", kKinds[launch.work.index()], launch.label);
    for_each_buffer(launch, [&](size_t buffer) { text += " " + text_of(plan.buffers[buffer]); });
    text += "\n";
  }
  for (const Port& port : plan.watched) text += fmt::format("watched {:?}\n", port.name);
  for (const Port& port : plan.defaults) text += fmt::format("default for {:?}\n", port.name);
  return plan.plain.empty() ? text : text + "\nplain " + to_text(plain_of(plan));
}

}  // namespace tensormend::native
