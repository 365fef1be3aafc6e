#include "runtime/plan/executor.h"

namespace tensormend::native {
namespace {

template <class Integer>
void check_each(const RangeCheck& check, const Array& indices) {
  for (const Integer index :
       std::span(reinterpret_cast<const Integer*>(indices.bytes.data()), indices.size())) {
    if (index >= -check.extent && index < check.extent) continue;
    throw InputError("{:?} has the index {}, outside a table of {}", check.indices.name, index,
                     check.extent);
  }
}

}  // namespace

void check_range(const RangeCheck& check, const Array& indices) {
  (indices.type == ElementType::Int32 ? check_each<int32_t> : check_each<int64_t>)(check, indices);
}

}  // namespace tensormend::native
