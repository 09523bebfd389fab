#include "outliner/builtins.hpp"

#include <charconv>

#include "model/error.hpp"

namespace clsel::outliner {

std::string_view name_of(LLVMValueRef value) {
  std::size_t size = 0;
  const char* name = LLVMGetValueName2(value, &size);
  return {name, size};
}

// Built-in functions are overloaded, so their names are mangled as in _Z3minDv2_iS_.
Callee callee_of(LLVMValueRef call) {
  LLVMValueRef function = LLVMGetCalledValue(call);
  if (LLVMIsAFunction(function) == nullptr) reject("it has inline assembly or an indirect call");
  const std::string_view symbol = name_of(function);
  if (symbol == "printf") reject("it calls printf");
  if (symbol.starts_with("llvm.")) return {symbol};
  if (LLVMIsDeclaration(function) == 0 || !symbol.starts_with("_Z"))
    reject("its call of {} cannot be followed", symbol);
  std::size_t length = 0;
  const char* name = std::from_chars(symbol.data() + 2, symbol.data() + symbol.size(), length).ptr;
  const std::string_view rest(name, symbol.data() + symbol.size());
  std::string_view type = rest.substr(std::min(length, rest.size()));
  if (type.starts_with("Dv")) type.remove_prefix(type.find('_') + 1);
  const bool is_signed = type.find_first_of("acsil") == 0;
  return {rest.substr(0, length), is_signed, is_signed || type.find_first_of("htjm") == 0};
}

}  // namespace clsel::outliner
