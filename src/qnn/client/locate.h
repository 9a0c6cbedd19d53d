// Finding a backend's library, and saying why one cannot be found or loaded.
#pragma once

#include "base/text.h"

namespace hb::qnn {

// "QnnHtp" for "libQnnHtp.so", "qnnhtp.DLL" and the like.
std::string LibraryStem(std::string_view name);

// The folders in which a bare name is looked for, in order, before the system's own.
std::vector<Path> SearchFolders();

// `name` is a path, or a bare name in any platform's spelling. A bare name that no folder holds is returned as this
// platform spells it, for the system to search. Throws Error for a path that does not exist.
Path FindLibrary(std::string_view name);

// Why `library` gave `loader_message`, and what to do.
std::string ExplainLoadFailure(const Path& library, std::string_view loader_message);

// "Linux x86-64", from the ELF or PE header. Empty if it has neither.
std::string PlatformOfFile(const Path& file);

// "2.51.0": the SDK release that a library of Qualcomm's is stamped with. Empty if it has no stamp, or cannot be read.
std::string SdkOfFile(const Path& file);

// What is wrong with the files that `htp_library` needs on a real NPU of this architecture (0 if unknown).
std::vector<std::string> CompanionProblems(const Path& htp_library, int arch);

}  // namespace hb::qnn
