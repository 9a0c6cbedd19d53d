// hexbridge-tool: the compile worker, and the commands that need no Python.
#include <cstdio>

#include "base/system.h"
#include "compile/worker.h"
#include "onnx/operators_page.h"
#include "tool/command.h"
#include "tool/doctor.h"

namespace {

constexpr std::string_view kUsage = R"(usage: hexbridge-tool COMMAND

  doctor      examine this machine and each backend; the exit code is 1 if something needs mending
              [--json] [--backend cpu|gpu|htp | --backend-path LIBRARY] [--soc CHIP] [--timeout SECONDS]
  cache       list|clear [--json] [--cache-dir FOLDER]
  chips       list the chips, or those that a name stands for [--json] [--soc CHIP]
  options     print the page of options
  operators   print the page of operators
  tables      print the operators' fixed inputs and the options' kinds as JSON, for `hexbridge repro`
  worker      compile graphs for the provider, which starts it
  probe       try a backend for the doctor, which starts it
)";

int Run(const std::vector<std::string_view>& arguments) {
  const std::string_view command = arguments.empty() ? "" : arguments[0];
  const bool asked = !arguments.empty() && (arguments.back() == "--help" || arguments.back() == "-h");
  if (command == "doctor" && !asked) return hb::tool::DoctorCommand(std::span(arguments).subspan(1));
  if (command == "cache" && !asked) return hb::tool::CacheCommand(std::span(arguments).subspan(1));
  if (command == "chips" && !asked) return hb::tool::ChipsCommand(std::span(arguments).subspan(1));
  if (command == "tables" && !asked) return hb::tool::TablesCommand(std::span(arguments).subspan(1));
  if (command == "worker") {
    hb::ServeCompileRequests();
  } else if (command == "probe") {
    hb::tool::ServeProbe();
  } else if (command == "options" || command == "operators") {
    fmt::print("{}", command == "options" ? hb::OptionsPage() : hb::onnx::OperatorsPage());
  } else {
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
    return dynamic_cast<const hb::InvalidArgument*>(&error) ? 2 : 1;
  }
}
