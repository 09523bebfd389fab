#include "model/region.hpp"

#include <span>

namespace clsel {
namespace {

constexpr std::uint64_t beyond = UINT64_MAX;

// Walks a region's ranges in ascending order.
class Cursor {
 public:
  explicit Cursor(const Region& region) : boxes_(region.boxes().data(), region.boxes().size()) {}

  // The first range that ends after `byte`, which must not fall from call to call.
  ByteRange from(std::uint64_t byte) {
    while (!boxes_.empty() && boxes_.front().end() <= byte) boxes_ = boxes_.subspan(1);
    if (boxes_.empty()) return {beyond, beyond};
    const StridedBox& box = boxes_.front();
    return box.row(byte < box.begin + box.width ? 0 : (byte - box.begin - box.width) / box.pitch + 1);
  }

 private:
  std::span<const StridedBox> boxes_;
};

// Columns and tiles of one matrix are mostly told apart without a look at their rows.
bool surely_apart(const Region& a, const Region& b) {
  if (intersect(a.hull(), b.hull()).empty()) return true;
  if (a.boxes().size() > 1 || b.boxes().size() > 1) return false;
  const StridedBox& first = a.boxes()[0];
  const StridedBox& second = b.boxes()[0];
  if (first.pitch == 0 || first.pitch != second.pitch) return false;
  const std::uint64_t distance = (second.begin % first.pitch + first.pitch - first.begin % first.pitch) % first.pitch;
  return distance >= first.width && distance + second.width <= first.pitch;
}

bool surely_within(const Region& inner, const Region& outer) {
  return inner.empty() || (outer.contiguous() && outer.hull().contains(inner.hull())) || inner == outer;
}

// Calls `visit(ByteRange)` for the common bytes, until it returns false.
template <class Visit>
void for_each_common(const Region& a, const Region& b, Visit&& visit) {
  Cursor in_a(a);
  Cursor in_b(b);
  for (std::uint64_t byte = 0; byte != beyond;) {
    const ByteRange common = intersect(in_a.from(byte), in_b.from(byte));
    if (!common.empty() && !visit(common)) return;
    byte = common.end;
  }
}

}  // namespace

Region::Region(StridedBox box) {
  if (box.width == 0 || box.rows == 0) return;
  boxes_.push_back(box.rows == 1 || box.width >= box.pitch ? StridedBox{box.begin, box.end() - box.begin} : box);
}

void Region::append(ByteRange range) {
  if (range.empty()) return;
  if (!empty() && boxes_.back().end() == range.begin) {
    StridedBox& last = boxes_.back();
    range.begin -= last.width;
    if (--last.rows == 1) last.pitch = 0;
    if (last.rows == 0) boxes_.pop_back();
  }
  if (!empty() && boxes_.back().width == range.size()) {
    StridedBox& last = boxes_.back();
    if (last.rows == 1) last.pitch = range.begin - last.begin;
    if (last.row(last.rows) == range) return void(++last.rows);
  }
  boxes_.push_back({range.begin, range.size()});
}

std::uint64_t Region::size() const {
  std::uint64_t bytes = 0;
  for (const StridedBox& box : boxes_) bytes += box.width * box.rows;
  return bytes;
}

Region unite(const Region& a, const Region& b) {
  if (surely_within(b, a)) return a;
  if (surely_within(a, b)) return b;
  Region united;
  Cursor in_a(a);
  Cursor in_b(b);
  for (std::uint64_t byte = 0; byte != beyond;) {
    const ByteRange next = std::ranges::min(in_a.from(byte), in_b.from(byte), {}, &ByteRange::begin);
    united.append({std::max(byte, next.begin), next.end});
    byte = next.end;
  }
  return united;
}

Region intersect(const Region& a, const Region& b) {
  if (surely_apart(a, b)) return {};
  if (surely_within(a, b)) return a;
  if (surely_within(b, a)) return b;
  Region common;
  for_each_common(a, b, [&](ByteRange range) {
    common.append(range);
    return true;
  });
  return common;
}

Region subtract(const Region& a, const Region& b) {
  if (surely_apart(a, b)) return a;
  if (surely_within(a, b)) return {};
  Region rest;
  Cursor in_b(b);
  a.for_each_range([&](ByteRange range) {
    while (range.begin < range.end) {
      const ByteRange cut = in_b.from(range.begin);
      rest.append({range.begin, std::clamp(cut.begin, range.begin, range.end)});
      range.begin = cut.end;
    }
  });
  return rest;
}

bool overlap(const Region& a, const Region& b) {
  if (surely_apart(a, b)) return false;
  bool found = false;
  for_each_common(a, b, [&](ByteRange) {
    found = true;
    return false;
  });
  return found;
}

Region shifted(const Region& region, std::uint64_t offset) {
  Region moved;
  region.for_each_range([&](ByteRange range) { moved.append({range.begin + offset, range.end + offset}); });
  return moved;
}

}  // namespace clsel
