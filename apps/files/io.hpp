#pragma once

#include <fmt/core.h>

#include <clsel/clsel.hpp>
#include <cstdio>
#include <filesystem>
#include <functional>

namespace files {

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw clsel::Failure(CLSEL_BAD_INPUT, fmt::format(format, std::forward<Args>(args)...));
}

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

/// Reads up to 64 MiB.
std::string read_text(const std::filesystem::path& path);

/// Devices and pipes cannot be replaced, only written.
bool is_stream(const std::filesystem::path& path);
/// Whether writing to one would replace the other. Neither need exist. Empty paths and streams never do.
bool same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// From now on, a signal that ends the program leaves no part of a file behind.
void clean_up_on_signals();

/// Refuses a path at which `write_whole` could not put `bytes`.
void check_writable(const std::filesystem::path& path, std::uint64_t bytes = 0);

/// The file appears whole or not at all, and an earlier one survives a failure.
void write_whole(const std::filesystem::path& path, const std::function<void(std::FILE*)>& write);
void write_text(const std::filesystem::path& path, std::string_view text);

}  // namespace files
