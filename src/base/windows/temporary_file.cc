#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/spill_file.h"
#include "base/windows/win32.h"

namespace hb {
namespace {

// `transfer` is ReadFile or WriteFile.
size_t TransferAt(auto transfer, intptr_t handle, uint64_t offset, auto* data, size_t size) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD moved = 0;
  const auto wanted = static_cast<DWORD>(std::min<size_t>(size, 1 << 30));
  return transfer(reinterpret_cast<HANDLE>(handle), data, wanted, &moved, &place) ? moved : 0;
}

}  // namespace

std::shared_ptr<TemporaryFile> TemporaryFile::Open() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) return nullptr;
  const std::filesystem::path path = folder / fmt::format("hexbridge-{:08x}.tmp", std::random_device()());
  // A temporary file is written to the disk only when memory is short.
  const HANDLE file = CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr, CREATE_NEW,
                                  FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, nullptr);
  return file == INVALID_HANDLE_VALUE ? nullptr : std::make_shared<TemporaryFile>(reinterpret_cast<intptr_t>(file));
}

TemporaryFile::~TemporaryFile() { CloseHandle(reinterpret_cast<HANDLE>(handle_)); }

size_t TemporaryFile::WriteSome(uint64_t offset, const void* data, size_t size) const {
  return TransferAt(::WriteFile, handle_, offset, data, size);
}

size_t TemporaryFile::ReadSome(uint64_t offset, void* data, size_t size) const {
  return TransferAt(::ReadFile, handle_, offset, data, size);
}

std::shared_ptr<const std::byte> TemporaryFile::Map(uint64_t offset, size_t size) const {
  const HANDLE mapping = CreateFileMappingW(reinterpret_cast<HANDLE>(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!mapping) return nullptr;
  const void* start =
      MapViewOfFile(mapping, FILE_MAP_READ, static_cast<DWORD>(offset >> 32), static_cast<DWORD>(offset), size);
  CloseHandle(mapping);  // The view keeps it alive.
  if (!start) return nullptr;
  return {static_cast<const std::byte*>(start), [](const std::byte* view) { UnmapViewOfFile(view); }};
}

}  // namespace hb
