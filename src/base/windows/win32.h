// The Windows API, for this folder alone.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/text.h"

namespace hb {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Null on failure, which some functions report as null and others as INVALID_HANDLE_VALUE.
inline Handle Own(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

inline std::wstring Widen(std::string_view text) { return PathOf(text).native(); }
std::string Narrow(std::wstring_view text);

// "Access is denied (Windows error 5)", in the user's language.
std::string SystemMessage(DWORD code = GetLastError());

}  // namespace hb
