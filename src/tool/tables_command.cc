// hexbridge-tool tables: what the Python commands need to know of the operator table and the option table.
#include "onnx/import.h"
#include "options/table.h"
#include "tool/command.h"

namespace hb::tool {

int TablesCommand(Words words) {
  ParseFlags(words, {});
  Json operators = Json::array(), options = Json::object();
  for (const onnx::Importer& row : onnx::Importers()) {
    operators.push_back({{"name", row.name}, {"first_opset", row.first_opset}, {"fixed_inputs", row.fixed_inputs}});
  }
  for (const auto* rows : {&ProviderRows(), &SessionRows()}) {
    for (const Row<Options>& row : *rows) {
      const auto* text = std::get_if<Text>(&row.allowed);
      options[std::string(row.name)] = !text ? "setting" : text->is_path ? "path" : "text";
    }
  }
  fmt::print("{}\n", JsonText({{"operators", operators}, {"options", options}}));
  return 0;
}

}  // namespace hb::tool
