// The process in which clsel first meets a driver, probes a device, or drives an isolated one.

#include <unistd.h>

#include <filesystem>

#include "executor/executor.hpp"
#include "opencl/drivers.hpp"
#include "opencl/images.hpp"
#include "probes/probe.hpp"
#include "probes/probes.hpp"
#include "transport/channel.hpp"
#include "transport/child.hpp"
#include "transport/process.hpp"

namespace {

using namespace clsel;

bool has_device_file_open() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const std::string file = std::filesystem::read_symlink(entry, ignored);
    for (const char* start : {"/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/accel/"}) {
      if (file.starts_with(start)) return true;
    }
  }
  return false;
}

Message answer(const Message& request) {
  if (const auto* wanted = std::get_if<ListDevices>(&request)) {
    announce_step("the loading of the driver");
    for (const std::string& variable : wanted->unset) unsetenv(variable.c_str());
    Inventory inventory = list_driver(wanted->driver);
    inventory.uses_device_files = has_device_file_open();
    return inventory;
  }
  if (const auto* wanted = std::get_if<Examine>(&request)) return examine(*wanted, announce_step);
  if (const auto* wanted = std::get_if<ListImageFormats>(&request))
    return ImageFormats{cl::image_formats(cl::Context(open_device(wanted->device)))};
  if (const auto* wanted = std::get_if<Tune>(&request)) {
    try {
      const probes::Rig rig(wanted->device, announce_step);
      return Tuned{{wanted->parameters, probes::gemm_gflops(rig, wanted->fp64, wanted->parameters)}};
    } catch (const Error& error) {
      return Tuned{.error = error.what()};
    }
  }
  const auto& wanted = std::get<ProbeDevice>(request);
  return probe(wanted.device, wanted.depth, std::min(0.2, wanted.budget_seconds / 8), announce_step);
}

[[noreturn]] void drive() {
  const auto first = std::get<ToExecutor>(receive_message(parent_channel).value());
  Stage<std::pair<Message, Payload>> writer([](const std::pair<Message, Payload>& next) {
    std::fflush(stdout);
    send_message(parent_channel, next.first, next.second);
  });
  std::shared_ptr<Executor> executor;
  std::mutex telling;
  const auto tell = [&] {
    const std::lock_guard lock(telling);
    std::vector<Event> events;
    executor->take_events(events);
    for (Event& event : events) writer.push({FromExecutor{first.session, first.executor, std::move(event)}, {}});
  };
  const auto send = [&](std::int32_t rank, ExecutorId to, Data data, Payload payload) {
    writer.push({ToExecutor{first.session, to, rank, std::move(data)}, std::move(payload)});
  };
  executor = std::make_shared<Executor>(std::get<Open>(first.command), std::nullopt, Executor::Links{send, tell});
  while (std::optional<Message> message = receive_message(parent_channel)) {
    Command& command = std::get<ToExecutor>(*message).command;
    if (const auto* data = std::get_if<Data>(&command); data != nullptr && data->following > 0) {
      if (!receive_bytes(parent_channel, executor->expect(*data))) break;
      continue;
    }
    executor->submit(std::move(command));
    tell();
  }
  _exit(0);
}

}  // namespace

int main(int argc, char** /*argv*/) {
  try {
    become_child();
    argc > 1 ? drive() : answer_parent(answer);
  } catch (const std::exception&) {
    return 1;
  }
}
