#include "optimizer/version.h"

namespace tensormend {

std::string_view version() { return TENSORMEND_VERSION; }

}  // namespace tensormend
