#include "cli/common/program.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <new>
#include <utility>

#include "base/mapped_file.h"
#include "base/npy.h"
#include "base/npz.h"
#include "runtime/plan/executor.h"

namespace tensormend::cli {
namespace {

Exit status_of(const std::function<Exit()>& work) try {
  const Exit status = work();
  if (std::fflush(stdout) != 0) throw SystemError("cannot write to standard output");
  return status;
} catch (const InputError& error) {
  print_error(error.what());
  return Exit::BadInput;
} catch (const std::bad_alloc&) {
  print_error("out of memory");
  return Exit::Failure;
} catch (const std::runtime_error& error) {
  print_error(error.what());
  return Exit::Failure;
} catch (const std::exception& error) {
  print_error(std::string("internal error, please report it: ") + error.what());
  return Exit::Failure;
}

/// The Python package gives its process id, so that a search does not outlive a caller that is
/// killed, and write its output minutes later.
void end_with_caller() {
  const char* caller = std::getenv("TENSORMEND_CALLER");
  if (caller == nullptr) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (std::to_string(getppid()) != caller) std::raise(SIGKILL);
  unsetenv("TENSORMEND_CALLER");  // It is not the caller of this program's children.
}

bool is_file(const std::string& name) {
  std::error_code ignored;
  const auto status = std::filesystem::status(name, ignored);
  return exists(status) && !is_directory(status);
}

/// In NAME=FILE both may hold a `=`, so the name ends at the first one that a file follows.
size_t end_of_name(const std::string& text) {
  const size_t first = text.find('=', 1);
  if (first == text.rfind('=') || first == std::string::npos) return first;
  for (size_t sign = first; sign != std::string::npos; sign = text.find('=', sign + 1)) {
    if (is_file(text.substr(sign + 1))) return sign;
  }
  throw InputError("--input takes a name and a file, and no `=` in \"{}\" has a file after it",
                   text);
}

}  // namespace

void print_error(std::string_view message) {
  std::string line(message);
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  std::cerr << "tensormend: " << line << '\n';
}

CLI::Option* add_repeatable(CLI::App& command, const char* name, const char* help,
                            const std::function<void(const std::string&)>& take) {
  const auto take_all = [=](const std::vector<std::string>& values) {
    std::ranges::for_each(values, take);
  };
  return command.add_option_function<std::vector<std::string>>(name, take_all, help)
      ->allow_extra_args(false);
}

void add_ort_option(CLI::App& command, std::filesystem::path& library) {
  command
      .add_option("--ort-library", library,
                  "The ONNX Runtime to use: its library, or its wheel's folder")
      ->type_name("PATH");
}

void add_target_option(CLI::App& command, std::string& target, const char* help) {
  std::vector<std::string> names;
  for (const native::Platform& platform : native::platforms()) names.emplace_back(platform.target);
  command.add_option("--target", target, help)->check(CLI::IsMember(names))->type_name("");
}

InputFile read_input(const std::string& text) {
  if (text.ends_with(".npz") && (!text.contains('=') || is_file(text))) {
    return {text, parse_npz(MappedFile::open(text).text(), text), true};
  }
  const size_t sign = end_of_name(text);
  if (sign == std::string::npos) {
    throw InputError("--input takes a name and a file, as in x=data.npy, or an .npz, not \"{}\"",
                     text);
  }
  const std::string file = text.substr(sign + 1);
  return {file, {{text.substr(0, sign), parse_npy(MappedFile::open(file).text(), file)}}};
}

bool parse(CLI::App& app, int argc, char** argv) try {
  app.parse(argc, argv);
  return true;
} catch (const CLI::Success& request) {
  app.exit(request);
  return false;
} catch (const CLI::ParseError& error) {
  throw InputError("{} (see --help)", error.what());
}

int run_and_report(const std::function<Exit()>& work) {
  // A limit on file size is then an error to report, as a full disk is.
  std::signal(SIGXFSZ, SIG_IGN);
  end_with_caller();
  return std::to_underlying(status_of(work));
}

}  // namespace tensormend::cli
