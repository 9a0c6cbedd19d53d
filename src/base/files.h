// Files. Failures throw Error with the path and the system's reason.
#pragma once

#include "base/blob.h"
#include "base/text.h"

namespace hb {

Blob ReadFile(const Path& path);
// Readers see the old file or the whole new one. A writer that is killed leaves a file that ends in kPartialSuffix.
// Only a regular file is replaced, never a link, a pipe or a device.
void WriteFileAtomically(const Path& path, std::string_view bytes);
inline constexpr std::string_view kPartialSuffix = ".partial";

// Appends under a lock that other processes respect. `header` comes first if the file is empty.
void AppendToFile(const Path& path, std::string_view header, std::string_view text);

// Empty if the environment names none.
Path HomeFolder();
// This user's cache folder for Hexbridge; empty if the platform names none.
Path DefaultCacheFolder();
// With its parents. If it is new, only its owner may enter it.
void MakePrivateFolder(const Path& path);

}  // namespace hb
