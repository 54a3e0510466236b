// The folder of the disk cache's entries: who may write it, and how large it may grow.
#pragma once

#include <string>

namespace tegula::runtime {

/// Makes it if it is missing. Empty if there can be none, or if it is not private.
std::string private_entry_folder();
/// Whether this user owns it, and nobody else can write it.
bool is_private(const std::string& path);
void trim_entries(const std::string& folder);

}  // namespace tegula::runtime
