// The execution provider as ONNX Runtime sees it. It translates ONNX Runtime's calls into those of a Session.
#pragma once

#include "ort/api.h"
#include "ort/watch.h"
#include "session/session.h"

namespace hb::ort {

// ONNX Runtime creates one Provider for each of its sessions.
struct Provider : OrtEp {
  Provider(const Entries& entries, const std::vector<std::string>& prefixes, std::string hint, const OrtLogger* logger);

  Session session;
  Watch watch{session};
  std::string compatibility;                    // owns the text that GetCompiledModelCompatibilityInfo returns
  std::set<std::string> replaced_initializers;  // the names that SessionOptions.add_initializer overrides
  std::set<std::string> opened_nodes;           // the If, Loop and Scan nodes in whose bodies we claimed something
};

}  // namespace hb::ort
