#pragma once

#include <dlfcn.h>

// The little of OpenMP's interface that is used. Each compiler has an <omp.h> of its own, and the
// linter cannot read GCC's.

extern "C" {
int omp_get_max_threads();
int omp_get_thread_num();
void omp_set_num_threads(int count);
}

inline constexpr int kOmpPauseSoft = 1;

/// A function from OpenMP 4.5 on, or null. The libgomp that a process has loaded first serves all,
/// and that of an older PyTorch wheel lacks these, so linking to one would keep us from loading.
template <class Function>
Function* newer_openmp(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}
