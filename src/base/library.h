// Loading shared libraries and finding their files. A library is never unloaded, because Qualcomm's and OpenCL's leave
// threads and exit handlers behind.
#pragma once

#include "base/text.h"

namespace hb {

class Library {
 public:
  // Loads the library. A bare file name is searched for by the system's rules. Throws Error with the loader's message.
  explicit Library(const Path& path);

  // The address of an exported symbol; null if the library has none of that name.
  template <class Function>
  Function Find(const char* symbol) const {
    return reinterpret_cast<Function>(Address(symbol));
  }

 private:
  void* Address(const char* symbol) const;
  void* handle_;
};

// "libQnnHtp.so" or "QnnHtp.dll" for "QnnHtp".
std::string LibraryFileName(std::string_view stem);
// The library or program that holds `address`.
Path FileHolding(const void* address);
// The folder of the library or program that this code is in.
Path OwnFolder();
// The folders that the environment adds to the system's search for libraries.
std::vector<Path> LibrarySearchPath();

}  // namespace hb
