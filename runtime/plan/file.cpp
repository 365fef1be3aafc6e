#include "runtime/plan/file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/block.h"
#include "base/mapped_file.h"

namespace tensormend::native {

using Json = nlohmann::json;

void to_json(Json& json, const Buffer& buffer) {
  json = {{"memory", buffer.memory}, {"offset", buffer.offset}, {"bytes", buffer.bytes}};
}

/// Up to version 2 a buffer is constant, or in the arena.
void from_json(const Json& json, Buffer& buffer) {
  buffer = {json.value("memory", json.value("constant", false) ? Memory::Constants : Memory::Arena),
            json.at("offset"), json.at("bytes")};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Instruction, opcode, result, left, right)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sizing::Tensor, extents, elements)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sizing, registers, symbols, instructions, inputs, outputs,
                                   offsets, bytes, launches, arena_bytes, scratch_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Port, name, type, shape, buffer)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(KernelCall, symbol, buffers, blocks, threads,
                                                extents, symbols, points)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Strided, buffer, shape, strides, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LibraryCall, data, weights, bias, result, strides,
                                                dilations, before, after, groups, relu, transposed,
                                                residual, tf32, engine)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OrtCall, model, weights, inputs, outputs, operators)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RangeCheck, indices, extent)

void to_json(Json& json, const Launch& launch) {
  json = {{"label", launch.label},
          {"kind", launch.work.index()},
          {"multiply_adds", launch.multiply_adds}};
  std::visit([&](const auto& work) { json["work"] = work; }, launch.work);
}

void from_json(const Json& json, Launch& launch) {
  using Work = decltype(Launch::work);
  const std::array<Work, std::variant_size_v<Work>> kinds{KernelCall{}, LibraryCall{}, OrtCall{},
                                                          RangeCheck{}};
  launch = {json.at("label"), kinds.at(json.at("kind")), json.at("multiply_adds")};
  std::visit([&](auto& work) { json.at("work").get_to(work); }, launch.work);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Plan, target, architecture, threads, inputs,
                                                outputs, buffers, launches, arena_bytes, code,
                                                unmeasured, leading_zeros, watched, plain, defaults,
                                                derivations, derived_bytes, temporary_bytes,
                                                scratch_bytes, fixed_threads, sizing)

namespace {

/// A transfer in text mode would change it, as it would PNG's.
constexpr std::string_view kMagic = "\x89TMPLAN\r\n\x1a\n\n";

struct Preamble {
  std::array<char, kMagic.size()> magic{};
  uint32_t version = kPlanVersion;
  uint64_t description_bytes = 0;
  uint64_t constant_bytes = 0;
  Digest checksum;
};

/// From version 3 on it covers the version, which says how kernels are called.
Digest checksum_of(uint32_t version, std::span<const std::byte> description,
                   std::span<const std::byte> constants) {
  const Digest contents = Digest::of(description).then(Digest::of(constants));
  return version < 3 ? contents : contents.then({.low = version});
}

void restore_zeros(Plan& plan) {
  if (plan.leading_zeros > kMaxElements) throw InputError("it has too many constants");
  const Block all = Block::allocate(plan.leading_zeros + plan.constants.size());
  std::ranges::copy(plan.constants, all.bytes.subspan(plan.leading_zeros).begin());
  plan.constants = all.bytes;
  plan.owner = all.owner;
}

void prepare_to_derive(Plan& plan, const MappedFile& file) {
  plan.derived = std::make_shared<DerivedMemory>();
  plan.release_pages = std::bind_front(&MappedFile::release_pages, file);
  for (Plan& plain : plan.plain) prepare_to_derive(plain, file);
}

Plan parse(const MappedFile& file) {
  const std::string_view start = file.text().substr(0, kMagic.size());
  if (!kMagic.starts_with(start)) {
    throw InputError("is not a plan; `tensormend compile` makes one from a model");
  }
  Preamble preamble;
  if (file.bytes.size() < sizeof(preamble)) throw InputError("is truncated");
  std::memcpy(&preamble, file.bytes.data(), sizeof(preamble));
  if (preamble.version > kPlanVersion) {
    throw InputError("is a plan of version {}, and this release reads up to version {}; upgrade it",
                     preamble.version, kPlanVersion);
  }
  const std::span rest = file.bytes.subspan(sizeof(preamble));
  if (preamble.description_bytes > rest.size() ||
      preamble.constant_bytes > rest.size() - preamble.description_bytes) {
    throw InputError("is truncated");
  }
  const std::span description = rest.first(preamble.description_bytes);
  const std::span constants = rest.subspan(description.size());
  file.prefer_huge_pages();
  if (preamble.version == 0 || constants.size() != preamble.constant_bytes ||
      (sizeof(preamble) + description.size()) % kAlignment != 0 ||
      checksum_of(preamble.version, description, constants) != preamble.checksum) {
    throw InputError("is damaged: its checksum is wrong");
  }
  try {
    const std::string_view text = file.text().substr(sizeof(preamble), description.size());
    auto plan = Json::from_msgpack(text, /*strict=*/false).get<Plan>();
    plan.constants = constants;
    plan.owner = file.owner;
    plan.fixed_threads |= preamble.version < 3;
    prepare_to_derive(plan, file);
    if (plan.leading_zeros != 0) restore_zeros(plan);
    validate(plan);
    return plan;
  } catch (const std::exception& error) {
    throw InputError("is damaged: {}", error.what());
  }
}

}  // namespace

size_t write_plan(const Plan& plan, OutputFile& file) {
  std::vector<uint8_t> packed = Json::to_msgpack(plan);
  packed.resize(aligned(sizeof(Preamble) + packed.size()) - sizeof(Preamble));
  const std::span description = std::as_bytes(std::span(packed));
  const std::span constants = plan.constants.subspan(plan.leading_zeros);
  Preamble preamble{.description_bytes = description.size(),
                    .constant_bytes = constants.size(),
                    .checksum = checksum_of(kPlanVersion, description, constants)};
  std::ranges::copy(kMagic, preamble.magic.begin());
  file.write(std::as_bytes(std::span(&preamble, 1)));
  file.write(description);
  file.write(constants);
  file.commit();
  return file.size();
}

Digest digest_of(const Plan& plan) {
  const std::vector<uint8_t> description = Json::to_msgpack(plan);
  return Digest::of(std::as_bytes(std::span(description)))
      .then(Digest::of(plan.constants.subspan(plan.leading_zeros)));
}

Plan read_plan(const std::filesystem::path& path) {
  const MappedFile file = MappedFile::open(path);
  try {
    return parse(file);
  } catch (const InputError& error) {
    throw InputError("{} {}", path.string(), error.what());
  }
}

bool is_plan(const std::filesystem::path& path) {
  if (path.extension() == ".plan") return true;
  std::error_code missing;
  if (!is_regular_file(path, missing)) return false;
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

}  // namespace tensormend::native
