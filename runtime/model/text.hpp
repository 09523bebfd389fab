#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace clsel {

/// UTF-8's, which some editors put first.
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
/// With spaces for control characters, which drivers and other users may leave in names.
std::string printable(std::string text);
/// The trimmed, non-empty parts between separators.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
bool contains_ignoring_case(std::string_view text, std::string_view part);

/// 64-bit FNV-1a as 16 hex digits. Device ids and stored keys are made with it, so it must never change.
std::string fingerprint(std::string_view text);

/// Adds a word to a hash, which is quicker for large data. Checkpoints are checked with it, so it must never change.
inline void mix(std::uint64_t& hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
  hash ^= hash >> 29U;
}

/// As in "512M" or "4 GiB". Rejects anything else.
double parse_size(std::string_view text);

/// Three digits and a unit, as in "1.50 ms" and "16.0 MiB".
std::string format_seconds(double seconds);
std::string format_bytes(double bytes);

}  // namespace clsel
