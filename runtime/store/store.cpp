#include "store/store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "store/json.hpp"

namespace clsel {

Json parse_json(std::string_view text) {
  std::vector<std::set<std::string>> keys;
  const auto vet = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > 64) throw std::runtime_error("it is nested more than 64 levels deep");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second) {
      throw std::runtime_error("the key " + value.dump() + " stands twice in one object");
    }
    return true;
  };
  return Json::parse(text, vet, true, true);
}

namespace store {

// Argument-dependent lookup finds these for the records of this namespace.
using clsel::from_json;  // NOLINT(misc-unused-using-decls)
using clsel::to_json;    // NOLINT(misc-unused-using-decls)

namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t most_file_bytes = 64 << 20;

// Empty when there is no place for a cache.
fs::path folder(std::string_view kind) {
  for (const auto& [variable, below] :
       {std::pair{"CLSEL_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "clsel"}, {"HOME", ".cache/clsel"}}) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != '\0')
      return fs::path(value) / below / kind;
  }
  return {};
}

fs::path file_of(std::string_view kind, const std::string& name) { return folder(kind) / (name + ".json"); }

template <class Record>
std::optional<Record> load(std::string_view kind, const Key& key) {
  try {
    const fs::path file = file_of(kind, key.name);
    if (folder(kind).empty() || !fs::is_regular_file(file) || fs::file_size(file) > most_file_bytes)
      return std::nullopt;
    std::ifstream stream(file);
    const Json json = parse_json(std::string(std::istreambuf_iterator<char>(stream), {}));
    if (json.at("format") != json_format || json.at("stamp") != key.stamp) return std::nullopt;
    return json.at("record").get<Record>();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

void save(std::string_view kind, const Key& key, const Json& record) {
  if (folder(kind).empty()) return;
  std::error_code ignored;
  fs::create_directories(folder(kind), ignored);
  replace_file(file_of(kind, key.name), to_text({{"format", json_format}, {"stamp", key.stamp}, {"record", record}}));
}

void remove_record(std::string_view kind, const Key& key) {
  if (!folder(kind).empty()) unlink(file_of(kind, key.name).c_str());
}

// Unlike a wrong time, a wrong text or outline would give wrong results, so it has a checksum.
template <class Record>
std::optional<Record> load_checked(std::string_view kind, const Key& key) {
  try {
    const std::string text = load<std::string>(kind, key).value_or("");
    if (text.size() > 16 && text.starts_with(fingerprint(text.substr(16))))
      return Json::parse(text.substr(16)).get<Record>();
  } catch (const Json::exception&) {
    // It is made again.
  }
  return std::nullopt;
}

void save_checked(std::string_view kind, const Key& key, const Json& record) {
  try {
    const std::string text = record.dump();
    save(kind, key, fingerprint(text) + text);
  } catch (const Json::exception&) {
    // JSON cannot hold a source that is not UTF-8.
  }
}

}  // namespace

bool replace_file(const std::string& path, std::string_view text) {
  std::string draft = path + ".XXXXXX";
  const int fd = mkostemp(draft.data(), O_CLOEXEC);
  if (fd < 0) return false;
  if (struct stat earlier{}; stat(path.c_str(), &earlier) == 0) fchmod(fd, earlier.st_mode);
  const bool written = write(fd, text.data(), text.size()) == std::ssize(text);
  if (close(fd) == 0 && written && rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

std::optional<Profile> load_profile(const Key& key) {
  const auto profile = load<Profile>("profiles", key);
  const bool sound = profile && profile->t_kernel > 0 && profile->t_exchange > 0 && profile->launch_seconds >= 0;
  return sound ? profile : std::nullopt;
}

void save_profile(const Key& key, const Profile& profile) { save("profiles", key, profile); }

void remove_profile(const Key& key) { remove_record("profiles", key); }

std::optional<Profile> load_self_test(const Key& key) {
  const auto profile = load<Profile>("self-tests", key);
  return profile && profile->tested && !profile->measured() ? profile : std::nullopt;
}

void save_self_test(const Key& key, const Profile& profile) { save("self-tests", key, profile); }
void remove_self_test(const Key& key) { remove_record("self-tests", key); }

std::optional<Profile> load_baseline(const Key& key) { return load<Profile>("baselines", key); }
void save_baseline(const Key& key, const Profile& profile) { save("baselines", key, profile); }

std::optional<GemmTunings> load_tunings(const Key& key) { return load_checked<GemmTunings>("tunings", key); }
void save_tunings(const Key& key, const GemmTunings& tunings) { save_checked("tunings", key, tunings); }

std::optional<DriverRecord> load_driver(const Key& key) { return load<DriverRecord>("drivers", key); }
void save_driver(const Key& key, const DriverRecord& record) { save("drivers", key, record); }

std::optional<LinkProfile> load_link(const Key& key) {
  const auto link = load<LinkProfile>("links", key);
  return link && link->bytes_per_second > 0 && link->latency_seconds >= 0 ? link : std::nullopt;
}

void save_link(const Key& key, const LinkProfile& link) { save("links", key, link); }

std::optional<ProgramOutline> load_outline(const Key& key) { return load_checked<ProgramOutline>("outlines", key); }

void save_outline(const Key& key, const ProgramOutline& outline) { save_checked("outlines", key, outline); }

std::optional<Translation> load_translation(const Key& key) { return load_checked<Translation>("translations", key); }

void save_translation(const Key& key, const Translation& translation) {
  save_checked("translations", key, translation);
}

bool was_prepared(const Key& key) { return load<bool>("prepared", key).has_value(); }
void save_prepared(const Key& key) { save("prepared", key, true); }

std::vector<Macro> load_macros(const Key& key) {
  return load_checked<std::vector<Macro>>("macros", key).value_or(std::vector<Macro>{});
}

void save_macros(const Key& key, const std::vector<Macro>& macros) { save_checked("macros", key, macros); }

std::optional<std::vector<ImageFormat>> load_image_formats(const Key& key) {
  return load_checked<std::vector<ImageFormat>>("formats", key);
}

void save_image_formats(const Key& key, const std::vector<ImageFormat>& formats) {
  save_checked("formats", key, formats);
}

KernelHistory load_history(const std::string& kernel_key) {
  return load<KernelHistory>("rates", {kernel_key, ""}).value_or(KernelHistory{});
}

void save_history(const std::string& kernel_key, const KernelHistory& history) {
  KernelHistory all = history;
  all.merge(load_history(kernel_key));
  save("rates", {kernel_key, ""}, all);
}

std::vector<std::string> load_workload(const std::string& name) {
  return load<std::vector<std::string>>("workloads", {name, ""}).value_or(std::vector<std::string>{});
}

void save_workload(const std::string& name, const std::vector<std::string>& kernel_keys) {
  if (kernel_keys != load_workload(name)) save("workloads", {name, ""}, kernel_keys);
}

std::string vendors_folder(const std::string& driver) {
  if (folder("vendors").empty()) return {};
  std::error_code ignored;
  const fs::path own = fs::absolute(folder("vendors") / fingerprint(driver) / "", ignored);
  std::string named;
  std::getline(std::ifstream(own / "clsel.icd"), named);
  if (named == driver) return own;
  fs::create_directories(own, ignored);
  return replace_file(own / "clsel.icd", driver + "\n") ? own : "";
}

ProbeLock::ProbeLock(const std::string& subject, double patience_seconds) {
  const fs::path locks = folder("locks");
  if (locks.empty()) return;
  std::error_code ignored;
  fs::create_directories(locks, ignored);
  fd_ = open((locks / fingerprint(subject)).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(patience_seconds);
  while (fd_ >= 0 && flock(fd_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

ProbeLock::~ProbeLock() {
  if (fd_ >= 0) close(fd_);
}

}  // namespace store
}  // namespace clsel
