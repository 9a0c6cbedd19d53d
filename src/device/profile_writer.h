// Profile events as CSV, in the columns of Qualcomm's provider.
#pragma once

#include "device/target.h"
#include "program/program.h"

namespace hb {

class ProfileWriter {
 public:
  ProfileWriter() = default;
  // Creates the file, or throws with its path.
  ProfileWriter(const Options& options, const Target& target, const Logger& log);

  // The rows are on disk when it returns. `sources` is Stage::sources.
  void Append(const qnn::Events& events, const std::vector<std::string>& sources, bool emulated) const;

  qnn::Profiling level = qnn::Profiling::kOff;
  Path path;

 private:
  std::string header_;
  bool has_sources_ = false;
};

}  // namespace hb
