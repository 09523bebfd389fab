// Making and describing images.

#include <algorithm>
#include <bit>

#include "platform/backend.hpp"
#include "platform/pixels.hpp"
#include "platform/transfers.hpp"

namespace clsel::icd {
namespace {

bool is_array(cl_mem_object_type type) {
  return type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
}

bool is_image_type(cl_mem_object_type type) {
  return type >= CL_MEM_OBJECT_IMAGE2D && type <= CL_MEM_OBJECT_IMAGE1D_BUFFER;
}

cl_mem_flags access_in(cl_mem_flags flags) {
  return (flags & kernel_flags) != 0 ? flags & kernel_flags : CL_MEM_READ_WRITE;
}

Sizes size_in(const cl_image_desc& description) {
  require(is_image_type(description.image_type) && description.num_mip_levels == 0 && description.num_samples == 0 &&
              (description.buffer != nullptr) == (description.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER),
          CL_INVALID_IMAGE_DESCRIPTOR);
  Sizes size{description.image_width, 1, 1};
  std::array<cl_device_info, 3> limits{CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT,
                                       CL_DEVICE_IMAGE_MAX_ARRAY_SIZE};
  switch (description.image_type) {
    case CL_MEM_OBJECT_IMAGE1D_BUFFER: limits[0] = CL_DEVICE_IMAGE_MAX_BUFFER_SIZE; break;
    case CL_MEM_OBJECT_IMAGE1D_ARRAY:
      size[1] = description.image_array_size;
      limits[1] = CL_DEVICE_IMAGE_MAX_ARRAY_SIZE;
      break;
    case CL_MEM_OBJECT_IMAGE2D: size[1] = description.image_height; break;
    case CL_MEM_OBJECT_IMAGE2D_ARRAY: size = {size[0], description.image_height, description.image_array_size}; break;
    case CL_MEM_OBJECT_IMAGE3D:
      size = {size[0], description.image_height, description.image_depth};
      limits = {CL_DEVICE_IMAGE3D_MAX_WIDTH, CL_DEVICE_IMAGE3D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_DEPTH};
      break;
    default: break;
  }
  for (std::size_t d = 0; d < 3; ++d)
    require(size.at(d) > 0 && size.at(d) <= Backend::get().device.number(limits.at(d)), CL_INVALID_IMAGE_SIZE);
  return size;
}

// The image gets pixels of its own, without padding.
void allocate(Memory& image, const cl_image_desc& description, void* host) {
  const ImageShape& shape = *image.image;
  require(image.size <= Backend::get().device.max_allocation_bytes, CL_MEM_OBJECT_ALLOCATION_FAILURE);
  require(host != nullptr || description.image_row_pitch == 0, CL_INVALID_IMAGE_DESCRIPTOR);
  image.owned = allocate_pages(image.size, Backend::get().paging);
  image.data = image.owned.get();
  if (host == nullptr) return;
  const Pitches pitches = pitches_for(shape, shape.size, description.image_row_pitch, description.image_slice_pitch,
                                      CL_INVALID_IMAGE_DESCRIPTOR);
  copy_rows(image.data, pixels_in(shape, {}, shape.size), host, pixels_in(shape, {}, shape.size, pitches));
  image.has_contents = true;
  if ((image.flags & CL_MEM_USE_HOST_PTR) != 0) std::tie(image.host, image.host_pitches) = std::pair(host, pitches);
}

cl_mem image_with_properties(cl_context context, const cl_mem_properties* properties, cl_mem_flags flags,
                             const cl_image_format* format, const cl_image_desc* description, void* host) {
  const auto image = new_memory(context, properties, flags, host);
  require(Backend::get().device.has_images(), CL_INVALID_OPERATION);
  require(format != nullptr, CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
  require(pixel_bytes(*format) > 0, format->image_channel_order > CL_RGBx && format->image_channel_order <= CL_ABGR
                                        ? CL_IMAGE_FORMAT_NOT_SUPPORTED
                                        : CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
  require(description != nullptr, CL_INVALID_IMAGE_DESCRIPTOR);
  require(description->image_type != CL_MEM_OBJECT_IMAGE2D || description->buffer == nullptr, CL_INVALID_OPERATION);
  const Sizes size = size_in(*description);
  if (description->buffer != nullptr) {
    require(Memory::exists(description->buffer) && !Memory::of(description->buffer).image, CL_INVALID_IMAGE_DESCRIPTOR);
    make_view(*image, Memory::of(description->buffer), flags, 0);
  }
  image->image = std::make_shared<const ImageShape>(ImageShape{
      {access_in(image->flags), description->image_type, format->image_channel_order, format->image_channel_data_type},
      pixel_bytes(*format),
      size});
  require(std::ranges::binary_search(Backend::get().image_formats(), image->image->format),
          CL_IMAGE_FORMAT_NOT_SUPPORTED);
  image->size = image->image->bytes();
  image->parent ? require(image->size <= image->parent->size, CL_INVALID_IMAGE_DESCRIPTOR)
                : allocate(*image, *description, host);
  return image->publish();
}

cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                    const cl_image_desc* description, void* host) {
  return image_with_properties(context, nullptr, flags, format, description, host);
}

cl_mem create_image_2d(cl_context context, cl_mem_flags flags, const cl_image_format* format, std::size_t width,
                       std::size_t height, std::size_t row_pitch, void* host) {
  const cl_image_desc description{CL_MEM_OBJECT_IMAGE2D, width, height, 1, 1, row_pitch};
  return create_image(context, flags, format, &description, host);
}

cl_mem create_image_3d(cl_context context, cl_mem_flags flags, const cl_image_format* format, std::size_t width,
                       std::size_t height, std::size_t depth, std::size_t row_pitch, std::size_t slice_pitch,
                       void* host) {
  const cl_image_desc description{CL_MEM_OBJECT_IMAGE3D, width, height, depth, 1, row_pitch, slice_pitch};
  return create_image(context, flags, format, &description, host);
}

void supported_formats(cl_context context, cl_mem_flags flags, cl_mem_object_type type, cl_uint room,
                       cl_image_format* formats, cl_uint* count) {
  Context::of(context);
  require(std::popcount(flags & kernel_flags) <= 1 && is_image_type(type) && (room > 0 || formats == nullptr));
  const cl_mem_flags access =
      (flags & CL_MEM_KERNEL_READ_AND_WRITE) != 0 ? CL_MEM_KERNEL_READ_AND_WRITE : access_in(flags);
  std::vector<cl_image_format> found;
  for (const ImageFormat& format : Backend::get().image_formats()) {
    if (format.access == access && format.type == type) found.push_back({format.channel_order, format.channel_type});
  }
  if (formats != nullptr) std::copy_n(found.begin(), std::min<std::size_t>(room, found.size()), formats);
  if (count != nullptr) *count = static_cast<cl_uint>(found.size());
}

void image_info(cl_mem handle, cl_image_info what, std::size_t room, void* value, std::size_t* size) {
  Memory& image = Memory::of(handle);
  require(image.image != nullptr, CL_INVALID_MEM_OBJECT);
  const ImageShape& shape = *image.image;
  const cl_mem_object_type type = shape.format.type;
  const bool has_slices = type == CL_MEM_OBJECT_IMAGE3D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
  const Pitches pitches =
      stated(shape, image.host != nullptr ? image.host_pitches : Pitches{shape.row_bytes(), shape.slice_bytes()});
  const Answer answer{room, value, size};
  switch (what) {
    case CL_IMAGE_FORMAT: return answer.as<cl_image_format>({shape.format.channel_order, shape.format.channel_type});
    case CL_IMAGE_ELEMENT_SIZE: return answer.as<std::size_t>(shape.pixel_bytes);
    case CL_IMAGE_ROW_PITCH: return answer.as<std::size_t>(pitches.row);
    case CL_IMAGE_SLICE_PITCH: return answer.as<std::size_t>(pitches.slice);
    case CL_IMAGE_WIDTH: return answer.as<std::size_t>(shape.size[0]);
    case CL_IMAGE_HEIGHT:
      return answer.as<std::size_t>(has_slices || type == CL_MEM_OBJECT_IMAGE2D ? shape.size[1] : 0);
    case CL_IMAGE_DEPTH: return answer.as<std::size_t>(type == CL_MEM_OBJECT_IMAGE3D ? shape.size[2] : 0);
    case CL_IMAGE_ARRAY_SIZE: return answer.as<std::size_t>(is_array(type) ? shape.size.at(has_slices ? 2 : 1) : 0);
    case CL_IMAGE_BUFFER: return answer.as<cl_mem>(image.parent ? image.parent->handle() : nullptr);
    case CL_IMAGE_NUM_MIP_LEVELS:
    case CL_IMAGE_NUM_SAMPLES: return answer.as<cl_uint>(0);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

}  // namespace

void add_image_entries(cl_icd_dispatch& table) {
  table.clCreateImage = entry<create_image>;
  table.clCreateImageWithProperties = entry<image_with_properties>;
  table.clCreateImage2D = entry<create_image_2d>;
  table.clCreateImage3D = entry<create_image_3d>;
  table.clGetSupportedImageFormats = entry<supported_formats>;
  table.clGetImageInfo = entry<image_info>;
}

}  // namespace clsel::icd
