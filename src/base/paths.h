// Expanding and checking the paths that users give in options and environment variables.
#pragma once

#include "base/text.h"

namespace hb {

// Replaces a leading "~" with the home folder. Throws InvalidArgument for a path that starts with something else that
// only a shell understands ("~user/", "$HOME/", "%TEMP%\" or a quote), which would otherwise name a folder literally.
Path ExpandHome(std::string_view text);

// The absolute path at which a chain of symbolic links ends, whether or not a file is there. Throws Error for a loop,
// and for a name of an open stream such as /dev/stdout.
Path FollowLinks(const Path& path);

// Throws Error if something other than a regular file is at `path`: a link, a folder, a pipe or a device.
void ExpectRegularOrAbsent(const Path& path);

}  // namespace hb
