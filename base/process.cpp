#include "base/process.h"

#include "base/child.h"
#include "base/error.h"

namespace tensormend {

ProcessResult run_process(std::vector<std::string> command, double seconds) try {
  Child child(std::move(command));
  const Deadline deadline(seconds);
  std::string output;
  Child::Event event = Child::Event::Text;
  while (event == Child::Event::Text) event = child.receive(output, deadline);
  const std::string fault =
      event == Child::Event::End ? child.wait() : fmt::format("it took over {:.3g} s", seconds);
  return {fault.empty(), output + fault};
} catch (const SystemError& error) {
  return {.output = error.what()};
}

}  // namespace tensormend
