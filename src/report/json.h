// The JSON type of the whole project, and graphs as JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "compile/request.h"
#include "onnx/model.h"

namespace hb {

using Json = nlohmann::ordered_json;

// These leave the weights out.
Json JsonOf(const onnx::Model& model);
Json JsonOf(const StageGraph& graph);

}  // namespace hb
