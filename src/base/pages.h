#pragma once

#include <cstddef>
#include <memory>

namespace hb {

inline constexpr size_t kHugePage = size_t{2} << 20;

// Uninitialised memory, aligned to 64 bytes at least. From kHugePage up it comes in huge pages where the system offers
// them, which are quicker to touch first and to stream through, and it goes back to the system when it is dropped.
std::shared_ptr<std::byte> AllocatePages(size_t size);

}  // namespace hb
