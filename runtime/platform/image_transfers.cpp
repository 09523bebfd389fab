// Reads, writes, copies, fills and maps of images.

#include "api/session.hpp"
#include "platform/pixels.hpp"
#include "platform/transfers.hpp"

namespace clsel::icd {
namespace {

// Some pixels of an image, as a command names them.
struct Part {
  Part(const Queue& queue, cl_mem handle, const std::size_t* first, const std::size_t* region)
      : memory(memory_for(queue, handle)) {
    require(memory->image != nullptr, CL_INVALID_MEM_OBJECT);
    require(first != nullptr && region != nullptr);
    for (std::size_t d = 0; d < 3; ++d) {
      require(region[d] > 0 && first[d] < shape().size.at(d) && region[d] <= shape().size.at(d) - first[d]);
      std::tie(origin.at(d), size.at(d)) = std::pair(first[d], region[d]);
    }
  }

  const ImageShape& shape() const { return *memory->image; }
  Box box() const { return pixels_in(shape(), origin, size); }
  // The same pixels, from the start of the program's memory.
  Box box_with(std::size_t row_pitch, std::size_t slice_pitch) const {
    return pixels_in(shape(), {}, size, pitches_for(shape(), size, row_pitch, slice_pitch));
  }
  // The same without padding, from an offset in a buffer.
  Box box_at(std::size_t offset) const {
    return {Sizes{offset, 0, 0}.data(), Sizes{size[0] * shape().pixel_bytes, size[1], size[2]}.data(), 0, 0};
  }

  std::shared_ptr<Memory> memory;
  Sizes origin{};
  Sizes size{};
};

template <auto Transfer, cl_command_type Type, class Pointer>
void transfer_pixels(cl_command_queue handle, cl_mem image, cl_bool blocking, const std::size_t* origin,
                     const std::size_t* region, std::size_t row_pitch, std::size_t slice_pitch, Pointer host,
                     cl_uint count, const cl_event* list, cl_event* event) {
  Queue& queue = Queue::of(handle);
  const Part part(queue, image, origin, region);
  Transfer(queue, Type, part.memory, blocking != 0, part.box(), host, part.box_with(row_pitch, slice_pitch),
           {count, list, event});
}

void copy_image(cl_command_queue handle, cl_mem from, cl_mem to, const std::size_t* source_origin,
                const std::size_t* target_origin, const std::size_t* region, cl_uint count, const cl_event* list,
                cl_event* event) {
  Queue& queue = Queue::of(handle);
  const Part source(queue, from, source_origin, region);
  const Part target(queue, to, target_origin, region);
  require(source.shape().format.channel_order == target.shape().format.channel_order &&
              source.shape().format.channel_type == target.shape().format.channel_type,
          CL_IMAGE_FORMAT_MISMATCH);
  copy_box(queue, CL_COMMAND_COPY_IMAGE, source.memory, source.box(), target.memory, target.box(),
           {count, list, event});
}

void copy_to_buffer(cl_command_queue handle, cl_mem image, cl_mem buffer, const std::size_t* origin,
                    const std::size_t* region, std::size_t offset, cl_uint count, const cl_event* list,
                    cl_event* event) {
  Queue& queue = Queue::of(handle);
  const Part source(queue, image, origin, region);
  copy_box(queue, CL_COMMAND_COPY_IMAGE_TO_BUFFER, source.memory, source.box(), buffer_for(queue, buffer),
           source.box_at(offset), {count, list, event});
}

void copy_from_buffer(cl_command_queue handle, cl_mem buffer, cl_mem image, std::size_t offset,
                      const std::size_t* origin, const std::size_t* region, cl_uint count, const cl_event* list,
                      cl_event* event) {
  Queue& queue = Queue::of(handle);
  const Part target(queue, image, origin, region);
  copy_box(queue, CL_COMMAND_COPY_BUFFER_TO_IMAGE, buffer_for(queue, buffer), target.box_at(offset), target.memory,
           target.box(), {count, list, event});
}

void fill_image(cl_command_queue handle, cl_mem image, const void* colour, const std::size_t* origin,
                const std::size_t* region, cl_uint count, const cl_event* list, cl_event* event) {
  Queue& queue = Queue::of(handle);
  const Part part(queue, image, origin, region);
  require(colour != nullptr);
  const std::string pixel = pixel_of({part.shape().format.channel_order, part.shape().format.channel_type}, colour);
  const auto repeat = [pixel, box = part.box(), data = part.memory->data] {
    const ByteRange first = box.row(0);
    for (std::uint64_t at = first.begin; at < first.end; at += pixel.size())
      std::memcpy(data + at, pixel.data(), pixel.size());
    for (std::size_t i = 1; i < box.rows(); ++i) std::memcpy(data + box.row(i).begin, data + first.begin, first.size());
  };
  enqueue(queue, CL_COMMAND_FILL_IMAGE, {count, list, event}, [=](Session& session, const Submission& terms) {
    session.run({{{part.memory->extent(session, part.box().bytes()), false, true}}, repeat}, terms.completion);
  });
}

void* map_image(cl_command_queue handle, cl_mem image, cl_bool blocking, cl_map_flags flags, const std::size_t* origin,
                const std::size_t* region, std::size_t* row_pitch, std::size_t* slice_pitch, cl_uint count,
                const cl_event* list, cl_event* event) {
  Queue& queue = Queue::of(handle);
  const Part part(queue, image, origin, region);
  const Memory& memory = *part.memory;
  const ImageShape& shape = part.shape();
  const Pitches own = memory.host != nullptr ? memory.host_pitches : Pitches{shape.row_bytes(), shape.slice_bytes()};
  const Pitches pitches = stated(shape, own);
  require(row_pitch != nullptr && (slice_pitch != nullptr || pitches.slice == 0));
  *row_pitch = pitches.row;
  if (slice_pitch != nullptr) *slice_pitch = pitches.slice;
  return map_box(queue, CL_COMMAND_MAP_IMAGE, part.memory, blocking != 0, flags, part.box(),
                 pixels_in(shape, part.origin, part.size, own), {count, list, event});
}

}  // namespace

// The layers of an array of lines are its rows here, but OpenCL calls their pitch that of slices.
Pitches pitches_for(const ImageShape& shape, const Sizes& size, std::size_t row, std::size_t slice, cl_int invalid) {
  const std::size_t row_bytes = size[0] * shape.pixel_bytes;
  Pitches pitches{row != 0 ? row : row_bytes};
  require(pitches.row >= row_bytes, invalid);
  if (shape.format.type == CL_MEM_OBJECT_IMAGE1D_ARRAY && slice != 0) {
    require(slice >= pitches.row, invalid);
    pitches.row = slice;
  }
  pitches.slice = pitches.row * size[1];
  if (size[2] > 1 && slice != 0) {
    require(slice >= pitches.slice, invalid);
    pitches.slice = slice;
  }
  return pitches;
}

Pitches stated(const ImageShape& shape, Pitches pitches) {
  switch (shape.format.type) {
    case CL_MEM_OBJECT_IMAGE1D_ARRAY: return {pitches.row, pitches.row};
    case CL_MEM_OBJECT_IMAGE2D_ARRAY:
    case CL_MEM_OBJECT_IMAGE3D: return pitches;
    default: return {pitches.row, 0};
  }
}

Box pixels_in(const ImageShape& shape, Sizes origin, Sizes size, Pitches pitches) {
  origin[0] *= shape.pixel_bytes;
  size[0] *= shape.pixel_bytes;
  if (pitches.row == 0) pitches = {shape.row_bytes(), shape.slice_bytes()};
  return {origin.data(), size.data(), pitches.row, pitches.slice};
}

void add_image_transfer_entries(cl_icd_dispatch& table) {
  table.clEnqueueReadImage = entry<transfer_pixels<read_box, CL_COMMAND_READ_IMAGE, void*>>;
  table.clEnqueueWriteImage = entry<transfer_pixels<write_box, CL_COMMAND_WRITE_IMAGE, const void*>>;
  table.clEnqueueCopyImage = entry<copy_image>;
  table.clEnqueueCopyImageToBuffer = entry<copy_to_buffer>;
  table.clEnqueueCopyBufferToImage = entry<copy_from_buffer>;
  table.clEnqueueFillImage = entry<fill_image>;
  table.clEnqueueMapImage = entry<map_image>;
}

}  // namespace clsel::icd
