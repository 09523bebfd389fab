#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/buffer.hpp"
#include "model/builtin.hpp"
#include "model/image.hpp"
#include "model/reason.hpp"

namespace clsel {

using Sizes = std::array<std::uint64_t, 3>;

/// A run of layers. A layer is all the work-groups of one strip with one group id along the split dimension.
struct Chunk {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  CLSEL_FIELDS(first, count)

  std::uint64_t end() const { return first + count; }
  bool operator==(const Chunk&) const = default;
};

/// Unused dimensions have size 1 and offset 0.
struct NdRange {
  std::uint32_t dimensions = 1;
  Sizes global{1, 1, 1};
  Sizes local{0, 0, 0};  ///< Zeros until someone has chosen it.
  Sizes offset{0, 0, 0};
  std::uint32_t split = 0;
  /// A launch that is cut along two dimensions has several strips along `cross`. Layers count through the first strip,
  /// then through the second, and so on.
  std::uint32_t cross = 0;
  std::uint64_t strips = 1;
  CLSEL_FIELDS(dimensions, global, local, offset, split, cross, strips)

  bool has_local() const { return local[0] != 0; }
  std::uint64_t groups(std::size_t dimension) const { return (global[dimension] - 1) / local[dimension] + 1; }
  std::uint64_t layers() const { return groups(split) * strips; }
  std::uint64_t work_groups() const { return groups(0) * groups(1) * groups(2); }
  std::uint64_t group_size() const { return local[0] * local[1] * local[2]; }
  double work_items() const { return static_cast<double>(global[0] * global[1] * global[2]); }
  Chunk whole() const { return {0, layers()}; }
  bool operator==(const NdRange&) const = default;
};

/// A box of work-groups: the first id and the number of ids along each dimension.
struct GroupBox {
  Sizes first{};
  Sizes count{};
};

/// The work-groups of a chunk. Only one that spans strips has several boxes.
boost::container::small_vector<GroupBox, 3> group_boxes(const NdRange& range, Chunk chunk);
std::uint64_t work_groups_in(const NdRange& range, Chunk chunk);

/// Users declare those up to `max`.
enum class Access : std::uint8_t {
  undeclared,
  read,
  write,
  update,
  sum,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  merge,      ///< Each chunk works on a copy, and the units that it has changed go into the buffer.
  exclusive,  ///< The same, but only one chunk of the launch may change any.
  inferred,   ///< The launch's `pieces` stand for the argument.
};

/// An inferred slice. The work-groups with the id i along the split dimension, and j along the cross dimension, keep to
/// `rows` runs of `span` bytes, which lie `pitch` apart and start at origin + i * stride + j * cross_stride. With a
/// pitch, each stride is either whole rows or less than one. There is no band if `span` is 0.
struct Band {
  std::int64_t origin = 0;
  std::int64_t stride = 0;
  std::int64_t span = 0;
  std::int64_t pitch = 0;
  std::int64_t rows = 1;
  std::int64_t cross_stride = 0;
  std::int64_t left = 0;  ///< With a pitch, no run reaches beyond these columns, which count from the origin's.
  std::int64_t right = 0;
  CLSEL_FIELDS(origin, stride, span, pitch, rows, cross_stride, left, right)

  bool moves() const { return stride != 0 || cross_stride != 0; }
  bool operator==(const Band&) const = default;
};

/// A slice that no stride describes. The layers from i * step up to (i + 1) * step keep to entry i.
struct LayerBounds {
  std::uint64_t step = 1;
  std::vector<ByteRange> entries;
  CLSEL_FIELDS(step, entries)
};

/// A table of row starts. Id i owns the slices from entry i up to entry i + 1.
struct RowTable {
  BufferRef buffer;
  ElementType type = ElementType::opaque;
  CLSEL_FIELDS(buffer, type)

  bool given() const { return buffer.bytes != 0; }
  bool operator==(const RowTable&) const = default;
};

struct BufferArgument {
  BufferRef buffer;
  ElementType type = ElementType::opaque;
  std::uint64_t element_bytes = 1;
  Access access = Access::undeclared;
  std::uint64_t slice = 0;        ///< Elements for each global id; 0 for none.
  std::uint64_t group_slice = 0;  ///< Elements for each layer; 0 for none.
  std::uint64_t halo = 0;         ///< In slices, each way.
  /// Nothing else is touched. An argument's pointer starts here, as for a sub-buffer.
  ByteRange bounds{0, UINT64_MAX};
  Band band;
  std::uint8_t unit = 0;  ///< The bytes that a merge takes together. Footprints are multiples of it.
  std::shared_ptr<const LayerBounds> by_layer;  ///< In place of a band, in a launch with one strip.
  std::shared_ptr<const ImageShape> image;      ///< If the kernel sees the bytes within `bounds` as an image.
  bool wrap = false;                            ///< The halo goes on at the buffer's other end.
  RowTable rows;                                ///< A session works out `by_layer` from it.
  CLSEL_FIELDS(buffer, type, element_bytes, access, slice, group_slice, halo, bounds, band, unit, by_layer, image, wrap,
               rows)

  bool sliced() const { return slice != 0 || group_slice != 0 || band.moves() || by_layer; }
  bool writes() const { return access != Access::read; }
  bool reduces() const { return access >= Access::sum && access <= Access::bit_xor; }
  bool merges() const { return access == Access::merge || access == Access::exclusive; }
  /// Whether all chunks accumulate into the same elements.
  bool starts_from_identity() const { return reduces() && !sliced(); }
  /// Whether each chunk needs a private copy.
  bool shares_result() const { return merges() || starts_from_identity(); }
  bool operator==(const BufferArgument&) const = default;
};

/// Each chunk has a private copy of what it reduces into, which travels back with its result.
constexpr std::uint64_t most_reduced_bytes = std::uint64_t{64} << 20;

struct ScalarArgument {
  ElementType type = ElementType::opaque;  ///< Of one lane, for a vector.
  std::string bytes;
  bool is_sampler = false;  ///< The bytes are SamplerModes.
  CLSEL_FIELDS(type, bytes, is_sampler)
};

template <class Number>
ScalarArgument scalar_argument(Number value, ElementType type = ElementType::opaque) {
  return {type, {reinterpret_cast<const char*>(&value), sizeof value}};
}

struct LocalArgument {
  std::uint64_t bytes = 0;
  CLSEL_FIELDS(bytes)
};

/// A null pointer in place of a buffer.
struct NullArgument {
  CLSEL_FIELDS()
};

using Argument = std::variant<BufferArgument, ScalarArgument, LocalArgument, NullArgument>;

struct Launch {
  KernelId kernel{};
  NdRange range;
  std::vector<Argument> arguments;
  bool driver_picks_local = false;  ///< The user gave no local size and the kernel cannot tell which it gets.
  Builtin builtin = Builtin::none;
  /// Not 0 for a batch of tasks. Each layer is then one task, and the last argument holds their records.
  std::uint64_t stream = 0;
  bool any_split = false;  ///< Nobody has named the dimension to cut, so inference may choose.
  /// The inferred footprints. A strided set has one for each of its parts.
  std::vector<BufferArgument> pieces;
  /// It has exclusive pieces. All that its chunks write is private, and counts only if at most one of them has changed
  /// such a piece or reached an atomic.
  bool speculative = false;
  CLSEL_FIELDS(kernel, range, arguments, driver_picks_local, builtin, stream, any_split, pieces, speculative)

  /// Only the head needs this.
  struct Findings {
    std::vector<Reason> obstacles;            ///< Why inference keeps the launch in one piece.
    std::vector<Reason> risks;                ///< The atomics on which it speculates.
    std::vector<std::size_t> harmless_marks;  ///< Of other atomics.
    bool coarse = false;                      ///< No address was worked out.
    bool draws_tickets = false;               ///< It uses what atomics return, so a second run may give another result.
    bool operator==(const Findings&) const = default;
  };
  std::shared_ptr<const Findings> findings;
  /// If not empty, the launch is a check's own. Only these layers run, on the first device that can, and count nowhere.
  Chunk only;
};

/// Calls `visit(const BufferArgument&)` for each footprint: the buffer arguments in order, then the pieces.
template <class Visit>
void for_each_buffer(const Launch& launch, Visit&& visit) {
  for (const Argument& argument : launch.arguments) {
    const auto* buffer = std::get_if<BufferArgument>(&argument);
    if (buffer != nullptr && buffer->access != Access::inferred) visit(*buffer);
  }
  for (const BufferArgument& piece : launch.pieces) visit(piece);
}

/// Without its declarations.
Launch undeclared(Launch launch);

/// The position of the first argument that has the buffer.
std::size_t first_argument_with(const Launch& launch, BufferId buffer);

/// The global ids that a chunk has along the split dimension, or its group ids if the argument has a group slice.
Chunk owners_in(const BufferArgument& argument, const NdRange& range, Chunk chunk);

/// The bytes of one argument that a chunk needs beforehand, and those it may change.
struct Footprint {
  Region needs;
  Region writes;
};

Footprint footprint(const BufferArgument& argument, const NdRange& range, Chunk chunk);

/// From the first byte of a buffer that a chunk may touch, through any argument, to the last.
ByteRange reach(const Launch& launch, BufferId buffer, Chunk chunk);

/// How many layers at each end of a chunk read halos beyond it.
std::uint64_t edge_layers(const Launch& launch);

/// Whether a chunk that is not the whole launch needs a private copy of the buffer.
bool is_private(const Launch& launch, BufferId buffer);
bool has_merges(const Launch& launch);
bool uses_distributed(const Launch& launch);

constexpr const char* unpromising_reason = "a split was not predicted to be faster";

/// All causes for which the launch must run as one piece. None when its chunks are independent.
std::vector<Reason> reasons_whole(const Launch& launch);

}  // namespace clsel
