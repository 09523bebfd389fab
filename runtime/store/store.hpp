#pragma once

// What clsel remembers between runs: small JSON files under CLSEL_CACHE_DIR, else the XDG cache. Each is replaced
// atomically. All of it can be measured again, so a file that cannot be read counts as missing, and one that cannot
// be written is not missed.

#include <optional>
#include <string>

#include "model/device.hpp"
#include "model/history.hpp"
#include "model/image.hpp"
#include "model/outline.hpp"
#include "model/translation.hpp"

namespace clsel::store {

/// In one step, so that a reader sees the earlier text or this one. The file keeps its permissions. False if it failed.
bool replace_file(const std::string& path, std::string_view text);

/// Each record has a stamp, which names all that it depends on. It loads only under the stamp that it was saved with.
struct Key {
  std::string name;
  std::string stamp;
};

std::optional<Profile> load_profile(const Key& key);
void save_profile(const Key& key, const Profile& profile);
void remove_profile(const Key& key);

/// What a device that has passed its self-test is known of, short of times.
std::optional<Profile> load_self_test(const Key& key);
void save_self_test(const Key& key, const Profile& profile);
void remove_self_test(const Key& key);

/// A device's speed when it was well. Unlike a profile, probing never renews it.
std::optional<Profile> load_baseline(const Key& key);
void save_baseline(const Key& key, const Profile& profile);

std::optional<GemmTunings> load_tunings(const Key& key);
void save_tunings(const Key& key, const GemmTunings& tunings);

/// What a driver offered, and the state of its file then.
struct DriverRecord {
  Inventory inventory;
  std::string file_stamp;
  CLSEL_FIELDS(inventory, file_stamp)
};

std::optional<DriverRecord> load_driver(const Key& key);
void save_driver(const Key& key, const DriverRecord& record);

std::optional<LinkProfile> load_link(const Key& key);
void save_link(const Key& key, const LinkProfile& link);

std::optional<ProgramOutline> load_outline(const Key& key);
void save_outline(const Key& key, const ProgramOutline& outline);

std::optional<Translation> load_translation(const Key& key);
void save_translation(const Key& key, const Translation& translation);

/// Whether a program has been translated, outlined and built in its rewritten form, so that doing it again is quick.
bool was_prepared(const Key& key);
void save_prepared(const Key& key);

/// What one compiler has answered so far.
std::vector<Macro> load_macros(const Key& key);
void save_macros(const Key& key, const std::vector<Macro>& macros);

std::optional<std::vector<ImageFormat>> load_image_formats(const Key& key);
void save_image_formats(const Key& key, const std::vector<ImageFormat>& formats);

KernelHistory load_history(const std::string& kernel_key);
/// Keeps what other runs have saved meanwhile of other devices.
void save_history(const std::string& kernel_key, const KernelHistory& history);

/// The keys of the kernels that a job or program has run. Its name is a fingerprint.
std::vector<std::string> load_workload(const std::string& name);
void save_workload(const std::string& name, const std::vector<std::string>& kernel_keys);

/// A folder for OCL_ICD_VENDORS that names just this driver. Empty if there is no place for it.
std::string vendors_folder(const std::string& driver);

/// Keeps processes from probing the same host or device at once. It gives up rather than fail
/// or wait longer than `patience_seconds`.
class ProbeLock {
 public:
  ProbeLock(const std::string& subject, double patience_seconds);
  ProbeLock(const ProbeLock&) = delete;
  ProbeLock& operator=(const ProbeLock&) = delete;
  ~ProbeLock();

 private:
  int fd_ = -1;
};

}  // namespace clsel::store
