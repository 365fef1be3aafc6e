#include "base/block.h"

#include <new>

#include "base/pages.h"

namespace tensormend {

Block Block::allocate(size_t size) {
  const auto pages = std::make_shared<Pages>();
  if (!pages->allocate(size)) throw std::bad_alloc();
  return {{pages->start(), size}, pages};
}

}  // namespace tensormend
