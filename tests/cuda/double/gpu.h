#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

// A stand-in for a GPU and for NVIDIA's libraries, for tests alone. It is one shared library, under
// the names of all four, which LD_LIBRARY_PATH puts before the real ones. It follows their headers
// and manuals, and shares no code with the lowering or the executor.
//
// It is stricter than a GPU, so that mistakes show. New memory holds NaNs, the host cannot touch
// it, and no work runs before something waits for its stream.
//
// DOUBLE_FAULT in the environment makes it act as if its caller had made a mistake. DOUBLE_MEMORY
// sets its bytes.

namespace tensormend::test::gpu {

using Work = std::function<void()>;

/// Within work, it fails the next wait. Elsewhere it fails the call, if that is `guarded`.
void require(bool holds, std::string_view rule);
/// Whether `call` broke no rule. Calls take turns.
bool guarded(const Work& call);
/// The rule that was broken last.
const char* last_fault();
bool planted(std::string_view name);

void enqueue(cudaStream_t stream, Work work);
bool is_capturing();
/// What a call does that waits for the whole GPU: it breaks each capture, on any thread.
void wait_for_device();
/// Work calls this for its weights. Unless they are in the cache, the events' clock jumps a minute.
void read_weights(const void* start);
/// The bytes must lie in one allocation.
void require_memory(const void* start, size_t bytes);

/// With 11 bits, as tensor cores read it.
float as_tf32(float value);

/// A function of the real library in `file`.
void* real(const char* file, const char* symbol);

}  // namespace tensormend::test::gpu

#define REAL(file, name) \
  reinterpret_cast<decltype(&::name)>(tensormend::test::gpu::real(file, #name))
