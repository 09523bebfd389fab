#include "node/convoy.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "model/error.hpp"
#include "model/text.hpp"
#include "node/acquire.hpp"

namespace clsel::node {
namespace {

// Each device has a region of the folder's offsets, in which a convoy locks the byte at its process id.
constexpr off_t region_bytes = 1 << 24;

off_t region_of(const std::string& device) {
  return std::stoll(fingerprint(device).substr(7), nullptr, 16) * region_bytes;
}

// 0 for none.
pid_t convoy_in(const Folder& folder, off_t region) {
  struct flock probe {
    .l_type = F_WRLCK, .l_start = region, .l_len = region_bytes
  };
  const bool held = fcntl(folder.descriptor(), F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
  return held && probe.l_len == 1 ? static_cast<pid_t>(probe.l_start - region) : 0;
}

}  // namespace

Convoy::Convoy(const std::vector<std::string>& devices, double wait_seconds) {
  wait_for_turn(wait_seconds, [&]() -> std::string {
    const Folder turn = Folder::for_changes();
    for (const std::string& device : devices) {
      if (const pid_t holder = convoy_in(turn, region_of(device)))
        return fmt::format("process {} has held {} for a convoy for over {:g} s", holder, device, wait_seconds);
    }
    for (const std::string& device : devices) {
      const struct flock lock { .l_type = F_RDLCK, .l_start = region_of(device) + getpid(), .l_len = 1 };
      if (fcntl(folder_.descriptor(), F_OFD_SETLK, &lock) != 0)
        fail(Fault::failed, "cannot lock the lease folder for a convoy: {}", std::strerror(errno));
    }
    return {};
  });
}

Turnstile::Turnstile(const std::vector<std::string>& devices) {
  for (const std::string& device : devices) regions_.push_back(region_of(device));
}

void Turnstile::pass() const {
  const auto held = [&](off_t region) {
    const pid_t holder = convoy_in(folder_, region);
    return holder != 0 && holder != getpid();
  };
  wait_for_turn(HUGE_VAL, [&] { return std::ranges::any_of(regions_, held) ? "a convoy" : ""; });
}

}  // namespace clsel::node
