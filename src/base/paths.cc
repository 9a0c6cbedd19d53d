#include "base/paths.h"

#include "base/error.h"
#include "base/files.h"

namespace hb {

Path ExpandHome(std::string_view text) {
  const std::string_view first = text.substr(0, text.find_first_of("/\\"));
  if (first == "~") {
    const Path home = HomeFolder();
    if (home.empty()) Fail<InvalidArgument>("it starts with ~, but the environment names no home folder");
    return PathOf(TextOf(home) + std::string(text.substr(1)));
  }
  const bool is_variable = first.starts_with('$') || (first.size() > 2 && first.front() == '%' && first.back() == '%');
  const bool is_quoted = first.starts_with('"') || first.starts_with('\'');
  if (is_variable || is_quoted || (first.starts_with('~') && first.size() < text.size())) {
    Fail<InvalidArgument>(
        "only a shell would expand or unquote {}. Write the path out, or put ./ before it if that is its real name",
        first);
  }
  return PathOf(text);
}

Path FollowLinks(const Path& path) {
  namespace fs = std::filesystem;
  constexpr int kMaxLinks = 40;
  std::error_code error;
  Path place = fs::absolute(path, error);
  for (int links = 0; !error && links < kMaxLinks; ++links) {
    if (std::error_code absent; !fs::is_symlink(place, absent)) return place;
    const Path folder = fs::canonical(place.parent_path(), error);
    // Linux shows each open descriptor as a link under /proc. Replacing its file would cut off what is written to it.
    if (TextOf(folder).starts_with("/proc/")) Fail("{} is an open stream, not a regular file", TextOf(path));
    if (!error) place = folder / fs::read_symlink(place, error);
  }
  Fail("cannot follow {}: {}", TextOf(path), error ? error.message() : "its links form a loop");
}

void ExpectRegularOrAbsent(const Path& path) {
  using Type = std::filesystem::file_type;
  std::error_code unreadable;
  const Type type = std::filesystem::symlink_status(path, unreadable).type();
  if (unreadable || type == Type::regular) return;
  Fail("{} is {}, not a regular file", TextOf(path),
       type == Type::symlink     ? "a link"
       : type == Type::directory ? "a folder"
       : type == Type::fifo      ? "a pipe"
                                 : "a device or a socket");
}

}  // namespace hb
