#pragma once

#include <cstddef>
#include <functional>

namespace tensormend {

/// Calls `work` with each number below `count`, in order of start, on all cores. After an exception
/// no more calls start, and it is thrown once those that run have ended.
void in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace tensormend
