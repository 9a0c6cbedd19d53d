// Reading the user's options once, into the plain values that each folder takes.
#pragma once

#include "compile/settings.h"
#include "ep_context/settings.h"
#include "partition/settings.h"
#include "runtime/executable.h"

namespace hb {

enum class VerifyMode : uint8_t { kOn, kStrict, kOff };

struct SessionSettings {
  VerifyMode verify;  // off for a backend that computes in fp32
  bool dry_run;
  PartitionSettings partition;
  CompileSettings compile;
  RunSettings run;
  EpContextSettings ep_context;
};

// Some defaults depend on `target`. Throws InvalidArgument for a rewrite or a pass that does not exist, or a bad cache
// folder.
SessionSettings ReadSettings(const Options& options, const std::string& model_name, bool is_watched,
                             const Target& target, const Logger& log);

}  // namespace hb
