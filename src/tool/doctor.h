// The parts of `hexbridge-tool doctor`, which checks the machine and each backend. They fill in sections of its report.
// A section is {"name", "status", "findings": [{"level", "text"}]}, plus further facts for scripts.
#pragma once

#include "report/json.h"

namespace hb::tool {

// The levels of a finding. Only a problem needs fixing, and makes the doctor's exit code 1.
inline constexpr std::string_view kFine = "ok", kNote = "note", kProblem = "problem";

inline void AddFinding(Json& section, std::string_view level, std::string_view text) {
  section["findings"].push_back({{"level", level}, {"text", text}});
}

// The section on the machine and the environment, which needs no backend to be loaded.
Json ExamineMachine();
// Checks the files that Qualcomm's HTP library needs beside it, on an NPU of this architecture (0 if unknown).
void ExamineCompanions(const Path& htp_library, int arch, Json& section);
// Notes the other copies of a library that the search passes over.
void ExamineCopies(const Path& library, Json& section);

// Loads a backend and runs a tiny graph on it. That may crash or hang, so it happens in a child process. `options` are
// provider options.
void Probe(const Entries& options, double timeout_s, Json& section);
// The child's side of Probe, which runs as `hexbridge-tool probe`.
void ServeProbe();

}  // namespace hb::tool
