#include "common/application.hpp"

#include <cstring>

#include "files/io.hpp"

namespace common {

Application::Application(std::string usage, std::string purpose)
    : command_line(usage, std::move(purpose)), program_(std::move(usage)) {
  program_.resize(program_.find(' '));
  command_line.flag("check", check, "verify the result on the host");
  command_line.option("devices", devices_, "LIST", "use these devices: ids, indices or parts of names");
  command_line.option("require", require, "LIST", "as in fp64,memory=4G,type=gpu");
  command_line.option("rule", rule_, "NAME", "iscalc (default), iscalc-strict, gain or all");
  command_line.option("scheduler", scheduler_, "NAME", "adaptive (default), greedy, even or learned");
  command_line.option("chunks", chunks_, "N", "cut each launch into N chunks");
  command_line.flag("isolate", isolate_, "give each device a process of its own");
  command_line.summary_option(summary_, "write what each device did as JSON");
}

int Application::run(int argc, char** argv, const std::function<void(clsel::Runtime&)>& body) {
  return guard_main(program_.c_str(), [&] {
    if (!command_line.parse({argv + 1, argv + argc})) return 0;
    clsel::Options options;
    options.devices = devices_.c_str();
    if (needs_fp64) require += ",fp64";
    options.require = require.c_str();
    options.rule = rule_.c_str();
    options.scheduler = scheduler_.c_str();
    options.chunks = chunks_;
    options.isolate = isolate_ ? 1 : 0;
    clsel::Runtime runtime(options);
    if (runtime.served()) return 0;
    write_failed_summary(summary_, "the run was stopped, or has not ended yet");
    try {
      body(runtime);
      if (std::fflush(stdout) != 0)
        throw clsel::Failure(CLSEL_FAILED, fmt::format("cannot write to standard output: {}", std::strerror(errno)));
    } catch (const std::exception& error) {
      write_failed_summary(summary_, error.what());
      throw;
    }
    const std::string text = runtime.summary();
    const std::size_t reasons = splits_launches ? std::string::npos : text.find(" ran on one device");
    fmt::print(stderr, "{}", text.substr(0, text.rfind('\n', reasons) + 1));
    if (!summary_.empty()) files::write_text(summary_, runtime.summary(CLSEL_JSON));
    return 0;
  });
}

void Application::conclude_check(bool passed, const std::string& detail) {
  if (!passed) throw clsel::Failure(CLSEL_FAILED, "check failed: " + detail);
  fmt::print(stderr, "check passed: {}\n", detail);
}

}  // namespace common
