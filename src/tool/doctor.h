// The doctor's parts. A section is {"name", "status", "findings": [{"level", "text"}]}, and facts for scripts.
#pragma once

#include "report/json.h"

namespace hb::tool {

// Only a problem needs mending.
inline constexpr std::string_view kFine = "ok", kNote = "note", kProblem = "problem";

inline void AddFinding(Json& section, std::string_view level, std::string_view text) {
  section["findings"].push_back({{"level", level}, {"text", text}});
}

// What can be told without loading a backend. doctor_files.cc
Json ExamineMachine();
// The files that Qualcomm's HTP library needs beside it, on an NPU of this architecture (0 if unknown).
void ExamineCompanions(const Path& htp_library, int arch, Json& section);
// Other copies of a library that the search passes over.
void ExamineCopies(const Path& library, Json& section);

// Loads a backend and runs a tiny graph on it, in a child process. `options` are provider options. doctor_probe.cc
void Probe(const Entries& options, double timeout_s, Json& section);
// The child's side: `hexbridge-tool probe`.
void ServeProbe();

}  // namespace hb::tool
