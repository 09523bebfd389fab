#include "command/exec_ranks.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "api/choice.hpp"
#include "api/local_node.hpp"
#include "opencl/confinement.hpp"
#include "store/store.hpp"

namespace clsel::command {

std::vector<char*> words_of(Arguments& program) {
  std::vector<char*> words;
  for (std::string& word : program) words.push_back(word.data());
  words.push_back(nullptr);
  return words;
}

int exit_code_of(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail(Fault::failed, "cannot learn how the program has ended: {}", std::strerror(errno));
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int lead_ranks(Arguments program, SplitSettings settings, const std::string& icd) {
  Confinement confinement{"none"};
  for (const DeviceFacts& device : list_local_devices(Asking::always).devices)
    confinement.devices.push_back({device.id, device.driver, device.listed_id});
  confine(confinement, icd, store::vendors_folder(icd));
  // Pipes leave nothing behind, however the run ends.
  std::array<int, 2> token{};
  std::array<int, 2> faults{};
  if (pipe2(token.data(), O_CLOEXEC | O_NONBLOCK) != 0 || pipe2(faults.data(), O_CLOEXEC | O_NONBLOCK) != 0 ||
      ::write(token[1], "", 1) != 1)
    fail(Fault::failed, "cannot create a pipe: {}", std::strerror(errno));
  settings.token = fmt::format("/proc/{}/fd/{}", getpid(), token[0]);
  settings.fault_pipe = fmt::format("/proc/{}/fd/{}", getpid(), faults[1]);
  export_split_settings(settings);

  std::signal(SIGXFSZ, SIG_DFL);
  std::signal(SIGCHLD, SIG_DFL);
  pid_t child = 0;
  const std::vector<char*> words = words_of(program);
  const int error = posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ);
  const int code = error == 0 ? exit_code_of(child) : 0;
  if (take_token(settings)) {
    Cluster dismissed(connect({}));
    // Nobody has looked yet whether the options select any device.
    if (error == 0) choose(discover(dismissed), settings.selection());
  }
  if (error != 0) reject("cannot run {}: {}", program[0], std::strerror(error));
  char fault = 0;
  return ::read(faults[0], &fault, 1) == 1 ? fault : code;
}

}  // namespace clsel::command
