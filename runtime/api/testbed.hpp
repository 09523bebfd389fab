#pragma once

#include "api/session.hpp"
#include "check/trial.hpp"

namespace clsel {

/// Copies of a launch's buffers in its session, on which a trial can run. The session must be idle.
class SessionTestbed {
 public:
  SessionTestbed(Session& session, const Launch& launch, const checks::Positions& doubtful,
                 const checks::Positions& written);
  SessionTestbed(const SessionTestbed&) = delete;
  SessionTestbed& operator=(const SessionTestbed&) = delete;
  ~SessionTestbed();  // NOLINT(bugprone-exception-escape)

  const checks::Testbed& get() const { return testbed_; }

 private:
  void run(Chunk chunk);
  void acquire();

  Session& session_;
  Launch launch_;
  std::map<std::size_t, BufferRef> copies_;
  checks::Testbed testbed_;
};

}  // namespace clsel
