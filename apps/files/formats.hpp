#pragma once

// The readers and writers behind `load` and `save`. A reader starts at the beginning of a file of `size` bytes.

#include "files/array.hpp"
#include "files/io.hpp"

namespace files {

/// `head` is the file's first bytes.
bool is_pnm(std::string_view head);
/// What the file is, as in "a TIFF image", if that is a well-known format which clsel does not read.
std::string_view foreign_format(std::string_view head, std::string_view extension);

Stored read_npy_header(std::FILE* file, std::uint64_t size);
Array read_png(std::FILE* file, std::uint64_t size);
Array read_pnm(std::FILE* file, std::uint64_t size);

void write_npy_header(std::FILE* file, const Form& form);
void write_png(std::FILE* file, const Array& array);
void write_pnm(std::FILE* file, const Array& array);

void read_exactly(std::FILE* file, std::span<std::byte> into);
/// Refuses a file whose rest is too short for the shape.
void require_elements(std::FILE* file, std::uint64_t size, clsel_type type, const Shape& shape);
void swap_bytes(std::span<std::byte> bytes, std::size_t element_size);

}  // namespace files
