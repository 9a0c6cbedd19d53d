#pragma once

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "onnx/model.h"
#include "session/job.h"

namespace hb {

using Json = nlohmann::ordered_json;

// Bytes in names that are not UTF-8 are replaced.
inline void WriteJson(const Path& path, const Json& json) {
  WriteFileAtomically(path, json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
}

// Without their weights. dumps.cc
Json JsonOf(const onnx::Model& model);
Json JsonOf(const NamedGraph& graph);

}  // namespace hb
