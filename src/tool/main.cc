// hexbridge-tool: the compile worker, and the commands that need no Python.
#include <cstdio>

#include "base/system.h"
#include "onnx/operators_page.h"
#include "session/worker.h"

namespace {

constexpr std::string_view kUsage = R"(usage: hexbridge-tool COMMAND

  options     print the page of options
  operators   print the page of operators
  worker      compile graphs for the provider, which starts it
)";

int Run(const std::vector<std::string_view>& arguments) {
  const std::string_view command = arguments.empty() ? "" : arguments[0];
  if (command == "worker") {
    hb::ServeJobs();
  } else if (command == "options" || command == "operators") {
    fmt::print("{}", command == "options" ? hb::OptionsPage() : hb::onnx::OperatorsPage());
  } else {
    const bool asked = command == "--help" || command == "-h";
    fmt::print(asked ? stdout : stderr, "{}", kUsage);
    return asked ? 0 : 2;
  }
  return 0;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    const std::vector<std::string> words = hb::ProgramArguments(count, arguments);
    return Run({words.begin(), words.end()});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hexbridge-tool: %s\n", error.what());
    return 1;
  }
}
