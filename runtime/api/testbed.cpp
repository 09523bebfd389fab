#include "api/testbed.hpp"

#include "analysis/launches.hpp"

namespace clsel {

SessionTestbed::SessionTestbed(Session& session, const Launch& launch, const checks::Positions& doubtful,
                               const checks::Positions& written)
    : session_(session), launch_(undeclared(launch)), testbed_{.written = written, .run = [this](Chunk chunk) {
                                                                 run(chunk);
                                                               }} {
  for (const auto& [position, argument] : checks::buffers_in(launch)) {
    if (!doubtful.contains(position) && !written.contains(position)) continue;
    const std::uint64_t bytes = argument->buffer.bytes;
    const std::byte* contents = session.contents_of(argument->buffer);
    if (contents == nullptr) fail(Fault::failed, "{}", session.failure());
    const std::shared_ptr<std::byte> memory = session.allocate(bytes);
    copies_[position] = session.add_buffer(memory.get(), bytes, memory);
    testbed_.contents[position] = {contents, bytes};
    testbed_.copies[position] = {memory.get(), bytes};
  }
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    auto* argument = std::get_if<BufferArgument>(&launch_.arguments[i]);
    if (argument == nullptr) continue;
    const std::size_t position = first_alias(launch, i);
    if (copies_.contains(position)) argument->buffer = copies_.at(position);
    argument->access = written.contains(position) ? Access::update : Access::read;
  }
  acquire();
}

// NOLINTNEXTLINE(bugprone-exception-escape)
SessionTestbed::~SessionTestbed() {
  for (const auto& [position, copy] : copies_) session_.remove_buffer(copy.id);
}

void SessionTestbed::run(Chunk chunk) {
  launch_.only = chunk;
  session_.launch(launch_);
  acquire();
}

// Between two runs the trial owns the copies, as a program owns a buffer that it has asked to update.
void SessionTestbed::acquire() {
  for (const auto& [position, copy] : copies_) session_.request({{copy, copy.whole()}, true, true});
  session_.wait_for_requests();
}

}  // namespace clsel
