#include "cli/commands.h"
#include "cli/json_line.h"
#include "cli/verdict.h"
#include "mltp/print.h"
#include "onnx_io/import.h"
#include "onnx_io/read.h"
#include "optimizer/equivalence/compare.h"
#include "optimizer/reference/test_inputs.h"
#include "runtime/plan/file.h"

namespace tensormend::cli {

Exit run_verify(const Arguments& arguments) {
  for (const std::filesystem::path& file : {arguments.first, arguments.second}) {
    if (native::is_plan(file)) {
      throw InputError("verify takes models or IR texts, and {} is a plan; bench compares plans",
                       file.string());
    }
  }
  const auto [kind, findings] = compare_files(
      arguments.first, arguments.second, [&] { return OnnxRuntime(arguments.runtime); },
      arguments.options);
  if (arguments.json) {
    fmt::print("{}",
               json_line({{"version", 1}, {"verdict", format_as(kind)}, {"findings", findings}}));
  } else if (!arguments.quiet) {
    fmt::print("{}\n{}\n", kind, fmt::join(findings, "\n"));
  }
  return exit_for(kind);
}

Exit run_show(const Arguments& arguments) {
  if (native::is_plan(arguments.first)) {
    fmt::print("{}", to_text(native::read_plan(arguments.first)));
    return Exit::Done;
  }
  const auto [outputs, values] = onnx_io::as_program(onnx_io::import_model(
      at_chosen_shapes(onnx_io::read_model(arguments.first), arguments.options)));
  fmt::print("{}", to_text(outputs, values));
  return Exit::Done;
}

}  // namespace tensormend::cli
