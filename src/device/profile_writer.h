// Profile events as CSV, in the columns of Qualcomm's provider.
#pragma once

#include "device/target.h"
#include "qnn/client/profile.h"

namespace hb {

class ProfileWriter {
 public:
  // Creates the file if the options ask for a profile. Throws InvalidArgument with its path.
  ProfileWriter(const Options& options, const Target& target, const Logger& log);

  // The rows are on disk when these return. Without a profile they do nothing.
  void Append(const qnn::Events& events) const { Write(events, {}, {}); }
  // For the events of executing a graph on `backend`. `sources` has the ONNX nodes behind each of its QNN nodes, with
  // ';' between them.
  void AppendRun(const qnn::Events& events, const std::vector<std::string>& sources,
                 const qnn::Backend& backend) const {
    Write(events, sources, backend.is_emulator() ? "Emulator: the figures of this run are not a device's" : "");
  }

  qnn::Profiling level = qnn::Profiling::kOff;
  Path path;

 private:
  // A `caveat` gets a row of its own in front.
  void Write(const qnn::Events& events, const std::vector<std::string>& sources, std::string_view caveat) const;

  std::string header_;
  bool has_sources_ = false;
};

}  // namespace hb
