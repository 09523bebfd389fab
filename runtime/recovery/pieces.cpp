#include "recovery/pieces.hpp"

namespace clsel {

void Pieces::change(BufferRef buffer, ByteRange bytes) {
  if (bytes.empty()) return;
  Region& region = changed_.try_emplace(buffer.id, Extent{buffer}).first->second.region;
  region = unite(region, bytes);
}

void Pieces::release(BufferRef buffer) {
  changed_.erase(buffer.id);
  released_.insert(buffer.id);
  released_bytes_ += buffer.bytes;
}

std::uint64_t Pieces::changed_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [buffer, extent] : changed_) bytes += extent.region.size();
  return bytes;
}

PieceId Pieces::add(BufferRef buffer, ByteRange bytes, std::vector<ExecutorId> keepers) {
  Region& left = changed_.at(buffer.id).region;
  left = subtract(left, bytes);
  if (left.empty()) changed_.erase(buffer.id);
  return added_
      .emplace_back(std::make_shared<const Piece>(Piece{PieceId{++last_id_}, buffer, bytes, std::move(keepers)}))
      ->id;
}

void Pieces::abandon() {
  for (PiecePtr& piece : std::exchange(added_, {})) {
    change(piece->buffer, piece->bytes);
    useless_.push_back(std::move(piece));
  }
}

void Pieces::commit() {
  if (added_.empty() && released_.empty()) return;
  released_bytes_ = 0;
  for (PiecePtr& piece : std::exchange(added_, {})) {
    stored_[piece->buffer.id].set(piece->bytes, piece);
    live_.push_back(std::move(piece));
  }
  for (const BufferId buffer : std::exchange(released_, {})) stored_.erase(buffer);
  for (PiecePtr& piece : std::exchange(live_, {}))
    (piece.use_count() > 1 ? live_ : useless_).push_back(std::move(piece));
}

void Pieces::roll_back() {
  changed_.clear();
  released_.clear();
  released_bytes_ = 0;
}

std::vector<Pieces::Current> Pieces::current() const {
  std::vector<Current> all;
  for (const auto& [buffer, pieces] : stored_) {
    pieces.for_each({0, UINT64_MAX}, [&](ByteRange bytes, const PiecePtr& piece) {
      if (piece) all.push_back({piece, bytes});
    });
  }
  return all;
}

}  // namespace clsel
