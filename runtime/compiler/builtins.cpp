#include "compiler/builtins.hpp"

#include <llvm/Demangle/Demangle.h>

#include <bit>
#include <charconv>

#include "model/error.hpp"

namespace clsel::compiler {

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
  if (symbol == "printf" || symbol == "__translate_sampler_initializer" || symbol.starts_with("llvm.")) return {symbol};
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

// The name then reads as in "f(unsigned int vector[4] const AS1*, ...)".
Pointee pointee_of(LLVMValueRef call) {
  const std::string name = llvm::demangle(std::string(name_of(LLVMGetCalledValue(call))));
  const std::string_view type = std::string_view(name).substr(0, name.find('*')).substr(name.find('(') + 1);
  const auto has = [&](const char* word) { return type.find(word) != std::string_view::npos; };
  Pointee pointee{has("char")                    ? 1U
                  : has("short") || has("half")  ? 2U
                  : has("int") || has("float")   ? 4U
                  : has("long") || has("double") ? 8U
                                                 : 0U,
                  1, !has("unsigned")};
  if (has("[")) std::from_chars(type.data() + type.find('[') + 1, type.data() + type.size(), pointee.lanes);
  pointee.lanes = std::bit_ceil(pointee.lanes);
  return pointee;
}

}  // namespace clsel::compiler
