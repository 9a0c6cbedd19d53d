// Reading and writing whole files, and the user's folders. Failures throw Error with the path and the system's reason.
#pragma once

#include <functional>

#include "base/blob.h"
#include "base/text.h"

namespace hb {

Blob ReadFile(const Path& path);
// A function that reads the file later, on one thread at a time. Except on Windows, it does so even after the file has
// been removed or replaced.
std::function<Blob()> HoldFile(const Path& path);
// Creates or replaces the file, so that readers see either the old one or the whole new one. A writer that is killed
// leaves a file whose name ends in kPartialSuffix. Only a regular file is replaced, never a link, a pipe or a device.
void WriteFileAtomically(const Path& path, std::string_view bytes);
inline constexpr std::string_view kPartialSuffix = ".partial";

// Appends under a lock that other processes respect. `header` comes first if the file is empty.
void AppendToFile(const Path& path, std::string_view header, std::string_view text);

// Calls `body` while no other thread or process is in this function for the same file, which need not exist. Where
// the system has no lock to give, it goes on without one.
void WhileFileIsLocked(const Path& path, const std::function<void()>& body);

// The user's home folder; empty if the environment names none.
Path HomeFolder();
// This user's cache folder for Hexbridge; empty if the platform names none.
Path DefaultCacheFolder();
// Creates the folder and its parents, unless it exists. Only its owner may enter a folder that is new.
void MakePrivateFolder(const Path& path);

}  // namespace hb
