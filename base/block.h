#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace tensormend {

/// `Pages` that copies share.
struct Block {
  std::span<std::byte> bytes;
  std::shared_ptr<void> owner;

  static Block allocate(size_t size);
};

}  // namespace tensormend
