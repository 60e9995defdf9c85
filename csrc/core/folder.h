// Listing a folder, in fewer calls to the file system than the C library makes.
#pragma once

#include <string>
#include <tuple>
#include <vector>

namespace abicheck {

using Names = std::vector<std::string>;
// The subfolders, the symbolic links and the other entries, each in the file system's order.
using Listing = std::tuple<Names, Names, Names>;

// Of the other entries, those with one of the `dull` endings are left out. Any error is declined,
// and so is a file system that does not tell the kind of each entry.
Listing list_folder(const std::string& path, const Names& dull);

}  // namespace abicheck
