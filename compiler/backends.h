#pragma once

#include "cache/database.h"
#include "compiler/backend.h"
#include "compiler/deployment.h"

namespace tensormend::native {

/// The database must outlive it. Throws SystemError if the target's compiler or libraries are
/// missing. For `out_of_time` see `objects_of`; only a target that falls back heeds it.
Backend make_backend(const Deployment& deployment, const Device& device, Database& database,
                     const std::function<bool()>& out_of_time = nullptr);

}  // namespace tensormend::native
