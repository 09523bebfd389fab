#include "executor/image_copies.hpp"

#include <algorithm>

namespace clsel {

ImageCopies::ImageCopies(const BoundRun& run, const Views& views) {
  for (const Argument& argument : run.launch.arguments) {
    const auto* image = std::get_if<BufferArgument>(&argument);
    if (image == nullptr || !image->image) continue;
    Footprint bytes;
    for_each_buffer(run.launch, [&](const BufferArgument& piece) {
      if (piece.buffer.id != image->buffer.id) return;
      const Footprint own = footprint(piece, run.launch.range, run.chunk);
      bytes = {unite(bytes.needs, own.needs), unite(bytes.writes, own.writes)};
    });
    Allocation& view = *views[position_of(run.places, image->buffer.id)];
    add(*image, bytes.needs, view, loads_);
    if (image->writes()) add(*image, bytes.writes, view, stores_);
  }
}

// Parts of units are left out, since the kernel touches only whole ones and the rest may be another chunk's.
void ImageCopies::add(const BufferArgument& argument, const Region& bytes, Allocation& view, std::vector<Box>& boxes) {
  const ImageShape& shape = *argument.image;
  const std::uint64_t start = argument.bounds.begin;
  const std::uint64_t unit = shape.unit_bytes();
  bytes.for_each_range([&](ByteRange range) {
    range = intersect(range, {start, start + shape.bytes()});
    if (range.empty()) return;
    const std::uint64_t end = (range.end - start) / unit * unit;
    for (std::uint64_t at = (range.begin - start + unit - 1) / unit * unit; at < end;) {
      const Sizes origin{at % shape.row_bytes() / shape.pixel_bytes, at % shape.slice_bytes() / shape.row_bytes(),
                         at / shape.slice_bytes()};
      const std::uint64_t left = end - at;
      const Sizes size = left < shape.row_bytes() ? Sizes{left / shape.pixel_bytes, 1, 1}
                         : origin[1] > 0 || left < shape.slice_bytes()
                             ? Sizes{shape.size[0], std::min(shape.size[1] - origin[1], left / shape.row_bytes()), 1}
                             : Sizes{shape.size[0], shape.size[1], left / shape.slice_bytes()};
      const ByteRange own{at, at + size[0] * size[1] * size[2] * shape.pixel_bytes};
      boxes.push_back({view.memory.get(), start + at - view.window.begin, &view.image(argument), origin, size, own});
      at = own.end;
    }
  });
}

// PoCL crashes on the image copies where the image lies in a buffer.
void ImageCopies::load(const cl::Queue& queue, std::span<const cl_event> after) const {
  const cl_icd_dispatch& driver = cl::api(queue.get());
  const auto waits = static_cast<cl_uint>(after.size());
  const cl_event* list = after.empty() ? nullptr : after.data();
  for (const auto& [buffer, offset, image, origin, size, bytes] : loads_) {
    cl::check(image->storage() != nullptr
                  ? driver.clEnqueueCopyBuffer(queue.get(), buffer, image->storage(), offset, bytes.begin, bytes.size(),
                                               waits, list, nullptr)
                  : driver.clEnqueueCopyBufferToImage(queue.get(), buffer, image->get(), offset, origin.data(),
                                                      size.data(), waits, list, nullptr),
              "a copy into an image");
  }
}

cl::Event ImageCopies::store(const cl::Queue& queue) const {
  const cl_icd_dispatch& driver = cl::api(queue.get());
  cl_event last = nullptr;
  for (std::size_t i = 0; i < stores_.size(); ++i) {
    const auto& [buffer, offset, image, origin, size, bytes] = stores_[i];
    cl_event* event = i + 1 == stores_.size() ? &last : nullptr;
    cl::check(image->storage() != nullptr
                  ? driver.clEnqueueCopyBuffer(queue.get(), image->storage(), buffer, bytes.begin, offset, bytes.size(),
                                               0, nullptr, event)
                  : driver.clEnqueueCopyImageToBuffer(queue.get(), image->get(), buffer, origin.data(), size.data(),
                                                      offset, 0, nullptr, event),
              "a copy from an image");
  }
  return last != nullptr ? cl::Event(last, cl::Release{}) : nullptr;
}

}  // namespace clsel
