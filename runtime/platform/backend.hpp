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

  /// No kernel may be running when its driver's exit handlers are called. Drivers add those as they load their parts,
  /// so call this after a build.
  static void rest_at_exit();
  /// After the program's own destructors, which may still use the device.
  static void close();
  /// The summary and the trace, if the command was asked for them.
  void write_reports();

  /// Whether the device answers a request for that type. It then has the type, if the request tells a CPU from a GPU.
  bool offer_as(cl_device_type wanted);
  /// Those that all members have, ascending. They are asked at the first call.
  const std::vector<ImageFormat>& image_formats();

  VirtualDevice device;
  std::atomic<cl_device_type> type = CL_DEVICE_TYPE_GPU;
  Paging paging = Paging::huge;
  Sequencer sequencer;

 private:
  Backend();
  void rest();

  SplitSettings settings_;
  pid_t process_;
  std::vector<std::string> warnings_;
  std::vector<DeviceFacts> members_;
  std::once_flag formats_asked_;
  std::vector<ImageFormat> formats_;
  std::optional<Cluster> cluster_;
  std::optional<Session> session_;
};

}  // namespace clsel::icd
