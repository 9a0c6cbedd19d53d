// The files beside a context model: which of them it may read, and which a new context model may replace.
#pragma once

#include <vector>

#include "base/text.h"

namespace hb {

// A binary that several models share has its checksum in a file of the same name with this added.
inline constexpr std::string_view kChecksumSuffix = ".checksum";

// The file that the context model at `model` calls `name`. A model may come from anyone, so this throws InvalidBinary
// if the name leads out of the model's folder. A link may lead out only to where the model's own files are stored.
Path ResolveContextFile(const Path& model, std::string_view name);

// The models in the binary's folder that name it, whatever their own names are.
std::vector<Path> ModelsUsing(const Path& binary);

// Why writing `file`, a context binary or its checksum, would destroy something; empty if it would not.
// `replaced_models` are being written anew, so they no longer need their binaries.
std::string WhyTaken(const Path& file, const std::vector<Path>& replaced_models);

}  // namespace hb
