#include <cstdint>
#include <cstdlib>

#include "mltp/parse.h"
#include "mltp/print.h"

/// Any text is a program or an InputError, and any program prints.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<tensormend::Tensor> results;
  try {
    results = tensormend::parse_program({reinterpret_cast<const char*>(data), size});
  } catch (const tensormend::InputError&) {
    return 0;
  }
  if (tensormend::to_text(results).empty()) std::abort();
  return 0;
}
