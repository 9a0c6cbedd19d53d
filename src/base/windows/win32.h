// Includes the Windows API, with helpers for handles, wide strings and error texts. Only this folder may use it.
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

// Takes ownership of a handle. Windows reports failure as null or as INVALID_HANDLE_VALUE, and both give a null Handle.
inline Handle Own(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

// Conversions between UTF-8 and UTF-16.
inline std::wstring Widen(std::string_view text) { return PathOf(text).native(); }
std::string Narrow(std::wstring_view text);

// "Access is denied (Windows error 5)", in the user's language.
std::string SystemMessage(DWORD code = GetLastError());

}  // namespace hb
