// The process that reads kernel text. Drivers bring their own LLVM, so this one stays out of their process.

#include "compiler/outline.hpp"
#include "compiler/translate.hpp"
#include "transport/child.hpp"
#include "transport/process.hpp"

int main(int count, char**) {
  using namespace clsel;
  try {
    become_child(count > 1);
    answer_parent([](const Message& request) -> Message {
      if (const auto* wish = std::get_if<Translate>(&request)) return compiler::translate(*wish);
      return compiler::outline_program(std::get<KernelSource>(request));
    });
  } catch (const std::exception&) {
    return 1;
  }
}
