// Loading context models: our own, those of Qualcomm's provider, and binaries from Qualcomm's other tools.
#pragma once

#include "compile/subgraph.h"
#include "device/device.h"
#include "ep_context/settings.h"
#include "program/context_metadata.h"

namespace hb {

// What one EPContext node stands for.
struct LoadedPartition {
  SavedPartition saved;
  StageContexts contexts;
  std::string origin;       // names the file or the node that its binary came from
  std::vector<Chip> chips;  // all that the model has binaries for, the loaded one first; none on other backends
};

// A partition for each subgraph, whose model is one EPContext node. `model_path` is empty for a model that came as
// bytes. Throws InvalidBinary with the file and the cause.
std::vector<LoadedPartition> LoadContexts(const std::vector<Subgraph>& subgraphs, const Path& model_path,
                                          const EpContextSettings& settings, Device& device, const Logger& log);

// Calls `body`, and turns what it throws into InvalidBinary with the origin and what to do. If the NPU's state is the
// cause, as when it is full, it is a plain Error.
void ExplainingLoadFailure(const std::string& origin, const std::function<void()>& body);

}  // namespace hb
