#include "compiler/library/package.h"

#include <ranges>

namespace tensormend::native {

ModelWithLibrary package(const onnx_io::Import& import, std::span<const onnx_io::Part> parts,
                         std::span<const LibraryVersion> versions) {
  LibrarySources sources;
  if (parts.empty()) return {import.model, link_library(sources, *versions.front().backend)};
  for (const auto& [backend, codes] : versions) {
    std::map<std::string, Kernel> kernels;
    for (const Blueprint& program : std::views::join(codes)) kernels.insert_range(program.kernels);
    sources.objects.insert_range(backend->compile(kernels));
  }
  const auto [tables, domain] = print_tables(import, parts, versions);
  sources.tables[domain] = tables;
  return {with_parts_outlined(import, parts, domain),
          link_library(sources, *versions.front().backend), sources};
}

std::string link_library(const LibrarySources& sources, const Backend& backend) {
  std::vector texts(std::from_range, std::views::values(sources.tables));
  texts.push_back(print_index(std::vector(std::from_range, std::views::keys(sources.tables))));
  return backend.link_with_host(std::vector(std::from_range, sources.objects), texts);
}

}  // namespace tensormend::native
