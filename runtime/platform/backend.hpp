#pragma once

#include "api/session.hpp"
#include "api/split_settings.hpp"
#include "platform/device.hpp"
#include "platform/sequencer.hpp"

namespace clsel::icd {

/// The one session behind the virtual device. It opens when the program first asks for a device, and closes at its
/// exit.
class Backend {
 public:
  /// Null if it could not be opened, and for a library that asks for devices while it opens.
  static Backend* find();
  /// Refuses with CL_INVALID_DEVICE instead.
  static Backend& get();

  /// Drivers are loaded as they are needed, and their exit handlers must not run before the session closes. So call
  /// this after a build.
  static void close_at_exit();
  void write_summary();

  VirtualDevice device;
  PageSize page_size = PageSize::huge;
  Sequencer sequencer;

 private:
  Backend();
  void close();

  SplitSettings settings_;
  pid_t process_;
  std::vector<std::string> warnings_;
  std::optional<Cluster> cluster_;
  std::optional<Session> session_;
};

}  // namespace clsel::icd
