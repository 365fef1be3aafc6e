#include "optimizer/prepare/dynamic_import.h"

#include "onnx_io/symbolic_import.h"
#include "optimizer/validate/validator.h"

namespace tensormend {

std::optional<DynamicImport> import_for_all_sizes(
    const Source& source, const onnx_io::Model& cleaned, Validator& validator,
    const Context& context, const std::function<bool(const onnx_io::Import&)>& is_wanted) {
  if (!is_dynamic(cleaned) || !validator.can_check()) return std::nullopt;
  const Survey seen =
      survey(cleaned, context.runtime, validator.feed(),
             named_feeds(source.original, validator.feed(), context.options),
             Deadline(context.budget.seconds_for_a_run() * 2), context.options.other_feeds);
  if (!seen.sightings) return std::nullopt;
  onnx_io::Import import = import_with_symbols(cleaned, seen.sightings);
  if (!is_wanted(import)) return std::nullopt;
  validator.add_feeds(seen.other_feeds);
  return {{std::move(import), seen}};
}

}  // namespace tensormend
