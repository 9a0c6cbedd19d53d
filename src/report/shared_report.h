// The file of report_path, which sessions and processes may share. It is the report of the session that was created
// last, and lists those of the others under the key "other_sessions".
#pragma once

#include "report/json.h"

namespace hb {

// For the report's key "session". `group` is common to the processes of one application, and may be empty.
Json NewSessionEntry(const std::string& model, const std::string& group);

// Puts the report in the place of its session's earlier one. The file keeps those of this process, of its group and of
// processes that are alive; any other was left by an earlier run. Throws as WriteJson does.
void WriteSharedReport(const Path& path, Json report);

}  // namespace hb
