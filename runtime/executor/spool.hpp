#pragma once

// Temporary files for what a replay may need.

#include <cstdint>
#include <span>
#include <string>

namespace clsel {

std::string spool_folder();
/// A file there that has no name, or -1.
int open_spool();

/// They return false, and leave the cause in errno, unless all bytes have been moved.
bool write_at(int file, std::span<const std::byte> bytes, std::uint64_t offset);
bool read_at(int file, std::span<std::byte> bytes, std::uint64_t offset);

}  // namespace clsel
