#pragma once

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>

// A kernel library loads into any process, so it does without the C++ runtime's library. These
// stand for the little of it that is needed.

namespace tensormend::host {

/// For `std::scoped_lock`.
class Mutex {
 public:
  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

struct Free {
  template <class T>
  void operator()(T* object) const {
    std::destroy_at(object);
    std::free(static_cast<void*>(object));
  }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

/// Null if there is no memory.
template <class T, class... Arguments>
Owned<T> make(Arguments&&... arguments) {
  void* place = std::malloc(sizeof(T));
  if (place == nullptr) return nullptr;
  return Owned<T>(new (place) T{std::forward<Arguments>(arguments)...});
}

/// Of elements that need no destructor.
template <class T>
class List {
 public:
  /// False if there is no memory.
  [[nodiscard]] bool allocate(size_t count) {
    first_.reset(
        static_cast<T*>(std::aligned_alloc(alignof(T), std::max<size_t>(count, 1) * sizeof(T))));
    if (!first_) return false;
    count_ = count;
    std::uninitialized_value_construct_n(first_.get(), count);
    return true;
  }

  [[nodiscard]] std::span<T> all() const { return {first_.get(), count_}; }
  T& operator[](size_t i) const { return first_.get()[i]; }

 private:
  Owned<T> first_;
  size_t count_ = 0;
};

}  // namespace tensormend::host
