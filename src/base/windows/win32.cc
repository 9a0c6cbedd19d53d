#include "base/windows/win32.h"

#include <fmt/format.h>

namespace hb {

std::string Narrow(std::wstring_view text) {
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), narrow.data(),
                                    static_cast<int>(narrow.size()), nullptr, nullptr));
  return narrow;
}

std::string SystemMessage(DWORD code) {
  wchar_t buffer[512];
  const DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0,
                                      buffer, std::size(buffer), nullptr);
  std::string text = Narrow({buffer, length});
  text.erase(text.find_last_not_of(". \r\n") + 1);
  return fmt::format("{} (Windows error {})", text, code);
}

}  // namespace hb
