#pragma once

#include "ort/api.h"
#include "session/session.h"

namespace hb::ort {

// One for each session.
struct Provider : OrtEp {
  Provider(const Entries& entries, const std::vector<std::string>& prefixes, std::string hint, const OrtLogger* logger);

  Session session;
  std::string compatibility;
  // For the control-flow nodes whose bodies were offered: whether we take the node whole.
  std::map<const OrtNode*, bool> takes_whole;
};

}  // namespace hb::ort
