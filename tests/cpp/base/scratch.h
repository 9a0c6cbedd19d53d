// Helpers for tests that write files or expect errors.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "base/text.h"

namespace hb {

// A temporary folder. To test the handling of paths, its name is one that no single Windows code page can represent.
struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directory(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code still_in_use;
    std::filesystem::remove_all(path, still_in_use);
  }

  const Path path = std::filesystem::temp_directory_path() / PathOf(fmt::format("é 模型 {:x}", std::random_device()()));
};

// Whether `body` throws, with `part` in the message.
testing::AssertionResult FailsWith(auto body, std::string_view part) {
  try {
    body();
  } catch (const std::exception& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace hb
