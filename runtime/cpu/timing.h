#pragma once

#include <cstddef>
#include <span>

// What a fair measurement needs of the processor.

namespace tensormend::native::cpu {

/// Ends this thread's OpenMP workers. They spin for a few milliseconds after a run, and would take
/// the cores from another runtime that is being timed. The next run starts them again.
/// Before OpenMP 5 there is no way to end them, and it does nothing.
void rest_threads();

/// Drops the bytes from all caches, as the rest of a large model would between two runs.
void evict(std::span<const std::byte> bytes);

}  // namespace tensormend::native::cpu
