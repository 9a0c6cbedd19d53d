// Finding a backend's library, and saying why one cannot be found or loaded.
#pragma once

#include "base/text.h"

namespace hb::qnn {

// The name without its folder, prefix and ending: "QnnHtp" for "libQnnHtp.so", "qnnhtp.DLL" and the like.
std::string LibraryStem(std::string_view name);

// The folder of Qualcomm's Python package that holds its libraries. The wheel for Windows x64 has two sets in folders
// below: the emulator for x64 PCs, and the NPU's libraries for x64 code on an Arm PC. The other wheels are flat.
Path LibrariesOfWheel(const Path& package, bool is_x64_on_arm);
// Where HEXBRIDGE_QNN_DIR says that Qualcomm's libraries are. Throws InvalidArgument if the variable is unusable.
std::optional<Path> NamedQualcommFolder();
// Where Qualcomm's libraries are if its wheel is installed beside ours.
Path NeighboringQualcommFolder();

// The folders in which a bare name is looked for, in order, before the system's own.
std::vector<Path> SearchFolders();

// Finds the library `name`, which is a path, or a bare name in any platform's spelling. A bare name that no folder
// holds is returned in this platform's spelling, for the system to search. Throws Error for a path that does not exist.
Path FindLibrary(std::string_view name);

// Explains to the user why loading `library` failed with `loader_message`, and what to do.
std::string ExplainLoadFailure(const Path& library, std::string_view loader_message);

// The platform that a binary is built for, such as "Linux x86-64", from its ELF or PE header. Empty if it has neither.
std::string PlatformOfFile(const Path& file);

// Whether this build of HTP's library emulates the NPU and holds its own compiler, as those for x86-64 do.
bool IsEmulatorLibrary(const Path& htp_library);

// "2.51.0": the SDK release that a library of Qualcomm's is stamped with. Empty if it has no stamp, or cannot be read.
std::string SdkOfFile(const Path& file);

// What is wrong with the files that `htp_library` needs on a real NPU of this architecture (0 if unknown).
std::vector<std::string> CompanionProblems(const Path& htp_library, int arch);

}  // namespace hb::qnn
