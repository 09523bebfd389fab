#pragma once

#include <functional>
#include <string>

#include "protocol/messages.hpp"

namespace clsel {

/// A child process died, or went silent for too long. The text says which, and during which step.
struct ChildLost {
  std::string reason;
  bool out_of_budget = false;  ///< It was stopped through no fault of its own.
};

/// Lets a fresh child process answer one request, so that a driver that crashes or hangs harms nobody else. The
/// child has `patience_seconds` for each step that it announces, and `budget_seconds` for all.
std::variant<Message, ChildLost> ask_child(const Message& request, double patience_seconds, double budget_seconds,
                                           const char* helper = "clsel-child");

/// The child's side: reads the request, writes the answer and ends the process without running drivers' exit code.
[[noreturn]] void answer_parent(const std::function<Message(const Message&)>& answer);

/// Tells the parent what the child is about to do, as in "the self-test".
void announce_step(std::string_view step);

}  // namespace clsel
