#include "compiler/codegen/objects.h"
#include "base/parallel.h"
#include "cache/seal.h"

#include <algorithm>
#include <atomic>

namespace tensormend::native {

std::vector<std::string> objects_of(std::span<const std::string> sources,
                                    std::string_view toolchain, Database& database,
                                    const std::function<std::string(const std::string&)>& compile,
                                    const std::function<bool()>& out_of_time) {
  const auto key_of = [&](size_t i) {
    return Database::Key{"object", Digest::of(sources[i]), toolchain};
  };
  std::vector<std::string> objects;
  std::vector<size_t> missing;
  for (size_t i = 0; i < sources.size(); ++i) {
    objects.push_back(unsealed(database.find(key_of(i)).value_or("")));
    if (objects.back().empty()) missing.push_back(i);
  }
  if (missing.empty()) return objects;

  std::ranges::sort(missing, std::greater(), [&](size_t i) { return sources[i].size(); });
  std::atomic<size_t> skipped = 0;
  in_parallel(missing.size(), [&](size_t turn) {
    const size_t i = missing[turn];
    if (out_of_time && out_of_time()) {
      ++skipped;
      return;
    }
    objects[i] = compile(sources[i]);
    database.store(key_of(i), sealed(objects[i]));
  });
  if (skipped > 0) throw OutOfTime();
  return objects;
}

}  // namespace tensormend::native
