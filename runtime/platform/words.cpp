#include "platform/words.hpp"

#include "embedded/words_cl.hpp"
#include "platform/backend.hpp"

namespace clsel::icd {
namespace {

constexpr std::uint64_t least_bytes = 1 << 20;
constexpr std::uint64_t group_words = 128;

BufferArgument words_of(Session& session, Memory& memory, ByteRange range, Access access) {
  BufferArgument argument = memory.argument(session, range);
  argument.access = access;
  argument.band = {static_cast<std::int64_t>(argument.bounds.begin), 4 * group_words, 4 * group_words};
  return argument;
}

KernelId build(Session& session, const char* name) {
  return session.add_kernel({name, embedded::words_cl, "", "clsel's own kernels"});
}

void launch(Session& session, const Submission& terms, KernelId kernel, Memory& to, ByteRange target, Argument source) {
  const std::uint64_t count = target.size() / 4;
  const NdRange range{1, {(count + group_words - 1) / group_words * group_words, 1, 1}, {group_words, 1, 1}};
  session.launch(
      {kernel, range, {words_of(session, to, target, Access::write), std::move(source), scalar_argument(count)}},
      terms);
}

}  // namespace

bool suits_a_launch(const Memory& memory, ByteRange range) {
  const DeviceFacts& device = Backend::get().device;
  return memory.launched() && range.size() >= least_bytes && (range.begin | range.end) % 4 == 0 &&
         std::min(device.max_group_size, device.max_local[0]) >= group_words;
}

void launch_copy(Session& session, const Submission& terms, Memory& to, ByteRange target, Memory& from,
                 ByteRange source) {
  static const KernelId kernel = build(session, "clsel_copy");
  launch(session, terms, kernel, to, target, words_of(session, from, source, Access::read));
}

void launch_fill(Session& session, const Submission& terms, Memory& to, ByteRange target, cl_uint word) {
  static const KernelId kernel = build(session, "clsel_fill");
  launch(session, terms, kernel, to, target, scalar_argument(word));
}

}  // namespace clsel::icd
