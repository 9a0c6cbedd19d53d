// Memory for large buffers, such as weights and whole files.
#pragma once

#include <cstddef>
#include <memory>

namespace hb {

inline constexpr size_t kHugePage = size_t{2} << 20;

// Allocates uninitialized memory, aligned to at least 64 bytes. From kHugePage up it uses huge pages where the system
// offers them. Those are faster to touch first and to stream through, and go back to the system when they are freed.
std::shared_ptr<std::byte> AllocatePages(size_t size);
// Gives the heap's free memory back to the system, where the C library would keep it resident.
void ReleaseFreeMemory();

}  // namespace hb
