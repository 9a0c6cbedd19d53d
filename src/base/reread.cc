#include "base/reread.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/spill_file.h"

namespace hb {

std::function<Blob()> Rereader(const Blob& bytes, const Path& file) {
  constexpr size_t kHeadBytes = 256;
  std::error_code absent;
  const bool is_in_file = !file.empty() && std::filesystem::file_size(file, absent) >= bytes.size && !absent;
  if (!is_in_file || bytes.size <= SpillFile::kWorthAFile) return SpillFile().Store(bytes.view());
  return [read = HoldFile(file), file, head = std::string(bytes.view().substr(0, kHeadBytes)), size = bytes.size,
          digest = Hash(bytes.view())] {
    const Blob whole = read();
    for (size_t at = whole.view().find(head); at != std::string_view::npos && size <= whole.size - at;
         at = whole.view().find(head, at + 1)) {
      // A model file holds its attributes at any offset, and readers of a binary expect it to be aligned.
      if (Hash(whole.view().substr(at, size)) == digest)
        return at == 0 ? whole.Part(0, size) : CopyBlob(whole.data() + at, size);
    }
    Fail("{} has changed since it was loaded", TextOf(file));
  };
}

}  // namespace hb
