#pragma once

#include "ort/api.h"
#include "session/session.h"

namespace hb::ort {

// One for each session.
struct Provider : OrtEp {
  Provider(const Entries& entries, const std::vector<std::string>& prefixes, std::string hint, const OrtLogger* logger);

  Session session;
  std::string compatibility;
  std::set<std::string> replaced_initializers;
  std::set<std::string> opened_nodes;  // the If, Loop and Scan nodes in whose bodies we claimed something
};

}  // namespace hb::ort
