// How the Python package reaches a session's report. ONNX Runtime gives it no handle on a provider, so it announces
// each session on the thread that is about to create it, under a number by which it can ask for the report later.
#pragma once

#include "session/session.h"

namespace hb::ort {

// While it lives, HexbridgeReport finds the session. It does nothing for one that was not announced.
class Watch {
 public:
  explicit Watch(Session& session);
  Watch(const Watch&) = delete;
  ~Watch();

 private:
  Session& session_;
};

}  // namespace hb::ort
