// Getting bytes back from the file that they came from, so that no copy of them need be kept.
#pragma once

#include <functional>

#include "base/blob.h"
#include "base/text.h"

namespace hb {

// A function that gives `bytes` again, which lie in one piece somewhere in `file`. It throws Error if the file has
// ceased to hold them. Where there is no such file, the bytes wait in a temporary one; a few megabytes stay in memory.
std::function<Blob()> Rereader(const Blob& bytes, const Path& file);

}  // namespace hb
