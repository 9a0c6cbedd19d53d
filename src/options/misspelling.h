// ONNX Runtime ignores a session key that it does not know, without a word.
#pragma once

#include <string_view>

namespace hb {

// The session key, ours or a common one of ONNX Runtime's, of which `typed` looks like a misspelling. It is empty if
// `typed` is such a key itself, or is near none: other providers and later releases have keys of their own.
std::string_view IntendedSessionKey(std::string_view typed);

}  // namespace hb
