#include "base/library.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "base/windows/win32.h"

namespace hb {
namespace {

// Where to search for a library: the program's folder, System32 and the folders of AddDllDirectory. As in Python,
// neither PATH nor the working folder is searched.
constexpr DWORD kSystemFolders = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;

HMODULE ModuleHolding(const void* address, DWORD flag) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flag, static_cast<LPCWSTR>(address), &module);
  return module;
}

bool CanBeFound(const char* name, const Path& folder) {
  std::error_code unreadable;
  if (GetModuleHandleA(name) || std::filesystem::exists(folder / name, unreadable)) return true;
  const HMODULE module = LoadLibraryExA(name, nullptr, kSystemFolders);
  if (module) FreeLibrary(module);
  return module != nullptr;
}

// When one of a library's imports is missing, Windows says only "module not found". This lists the missing imports.
std::vector<std::string> MissingImports(const Path& path) {
  const HMODULE module = LoadLibraryExW(path.c_str(), nullptr, DONT_RESOLVE_DLL_REFERENCES);
  if (!module) return {};
  const auto* image = reinterpret_cast<const char*>(module);
  const auto* headers =
      reinterpret_cast<const IMAGE_NT_HEADERS*>(image + reinterpret_cast<const IMAGE_DOS_HEADER*>(image)->e_lfanew);
  std::vector<std::string> missing;
  if (const DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress) {
    for (const auto* import = reinterpret_cast<const IMAGE_IMPORT_DESCRIPTOR*>(image + table); import->Name; ++import) {
      if (!CanBeFound(image + import->Name, path.parent_path())) missing.emplace_back(image + import->Name);
    }
  }
  FreeLibrary(module);
  return missing;
}

}  // namespace

Library::Library(const Path& path) {
  // The library will hold pointers to our callbacks and is never unloaded, so our own module is pinned too.
  ModuleHolding(reinterpret_cast<const void*>(&OwnFolder), GET_MODULE_HANDLE_EX_FLAG_PIN);

  // Windows looks for dependencies beside a library only if it is given a full path with backslashes.
  const bool is_bare = !path.has_parent_path();
  const Path full = is_bare ? path : std::filesystem::absolute(path).make_preferred();
  DWORD dialogs = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &dialogs);
  handle_ = LoadLibraryExW(full.c_str(), nullptr, kSystemFolders | (is_bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR));
  const DWORD code = GetLastError();
  const bool lacks_import = !handle_ && !is_bare && code == ERROR_MOD_NOT_FOUND;
  const std::vector<std::string> missing = lacks_import ? MissingImports(full) : std::vector<std::string>();
  SetThreadErrorMode(dialogs, nullptr);
  if (!missing.empty()) Fail("{} needs {}: {}", TextOf(full), Enumerate(missing, SIZE_MAX), SystemMessage(code));
  if (!handle_) Fail("{}: {}", TextOf(full), SystemMessage(code));
}

void* Library::Address(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

std::string LibraryFileName(std::string_view stem) { return fmt::format("{}.dll", stem); }

Path FileHolding(const void* address) {
  std::wstring name(32768, L'\0');  // the longest path that Windows has
  name.resize(GetModuleFileNameW(ModuleHolding(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT), name.data(),
                                 static_cast<DWORD>(name.size())));
  return name;
}

Path OwnFolder() {
  static const Path folder = FileHolding(reinterpret_cast<const void*>(&OwnFolder)).parent_path();
  return folder;
}

std::vector<Path> LibrarySearchPath() {
  std::vector<Path> folders;
  for (std::string folder : Split(GetVariable("PATH").value_or(""), ';')) {
    std::erase(folder, '"');
    folders.push_back(PathOf(folder));
  }
  return folders;
}

}  // namespace hb
