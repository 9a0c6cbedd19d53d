#include "base/spill_file.h"

#include "base/error.h"
#include "base/text.h"

namespace hb {
namespace {

// Calls move(done) until it has moved `size` bytes in all. False if it fails first.
bool MoveAll(size_t size, auto move) {
  for (size_t done = 0, moved = 0; done < size; done += moved) {
    if (moved = move(done); moved == 0) return false;
  }
  return true;
}

}  // namespace

std::function<Blob()> SpillFile::Store(std::string_view bytes) {
  const size_t size = bytes.size();
  // A mapping spares a large tensor both a copy and fresh pages to copy it into.
  constexpr uint64_t kUnit = TemporaryFile::kMapUnit;
  const bool maps = size >= 4 * kUnit;
  const uint64_t offset = maps ? (in_file_ + kUnit - 1) / kUnit * kUnit : in_file_;
  const bool wants_file = in_memory_ + size > kWorthAFile;
  if (wants_file && !file_) file_ = TemporaryFile::Open();
  const auto write = [&](size_t done) { return file_->WriteSome(offset + done, bytes.data() + done, size - done); };
  if (!wants_file || !file_ || !MoveAll(size, write)) {
    in_memory_ += size;
    return [copy = CopyBlob(bytes.data(), size)] { return copy; };
  }
  in_file_ = offset + size;
  return [file = file_, offset, size, maps] {
    if (auto mapped = maps ? file->Map(offset, size) : nullptr) return Blob{std::move(mapped), size};
    auto data = Allocate(size);
    if (!MoveAll(size, [&](size_t done) { return file->ReadSome(offset + done, data.get() + done, size - done); })) {
      Fail("cannot read {} back from a temporary file", HumanBytes(size));
    }
    return Blob{std::move(data), size};
  };
}

}  // namespace hb
