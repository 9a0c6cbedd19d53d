#include "base/library.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/system.h"

namespace hb {

Library::Library(const Path& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) throw Error(dlerror());
}

void* Library::Address(const char* symbol) const { return dlsym(handle_, symbol); }

std::string LibraryFileName(std::string_view stem) { return fmt::format("lib{}.so", stem); }

Path FileHolding(const void* address) {
  Dl_info info{};
  // For the program itself the loader reports argv[0], which need not be a path.
  std::error_code error;
  const bool is_library = dladdr(address, &info) && std::string_view(info.dli_fname).find(".so") != std::string::npos;
  return is_library ? std::filesystem::absolute(info.dli_fname) : std::filesystem::canonical("/proc/self/exe", error);
}

Path OwnFolder() {
  static const Path folder = FileHolding(reinterpret_cast<const void*>(&OwnFolder)).parent_path();
  return folder;
}

std::vector<Path> LibrarySearchPath() {
  const std::vector<std::string> folders = Split(GetVariable("LD_LIBRARY_PATH").value_or(""), ':');
  return {folders.begin(), folders.end()};
}

}  // namespace hb
