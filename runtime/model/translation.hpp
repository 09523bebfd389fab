#pragma once

// What the head asks of the process that reads kernel text, and what it gets.

#include "model/kernel.hpp"

namespace clsel {

/// What a device's compiler says of a name. As a question, `evaluated` asks for its value too.
struct Macro {
  std::string name;
  bool evaluated = false;
  bool defined = false;
  std::string value;  ///< As a literal.
  CLSEL_FIELDS(name, evaluated, defined, value)

  bool operator==(const Macro&) const = default;
  bool answers(const Macro& question) const {
    return name == question.name && (evaluated || !question.evaluated || !defined);
  }
};

struct Translate {
  KernelSource source;
  std::vector<Macro> macros;  ///< All that is known of one compiler.
  CLSEL_FIELDS(source, macros)
};

/// A program for one compiler.
struct Translation {
  /// If there are any, the rest is empty: the answers are needed first.
  std::vector<Macro> questions;
  std::vector<Macro> macros;      ///< Those on which the text depends.
  std::vector<SourceUnit> units;  ///< Preprocessed, or none if that has failed. `includes` has the files from disk.
  bool uses_disk = false;         ///< So it may be out of date next time.
  std::string code_fingerprint;   ///< Of their tokens, without pragmas.
  std::string error;              ///< Clang's, if it cannot preprocess or parse. There are no kernels then.
  std::vector<KernelTraits> kernels;
  std::vector<std::string> rewritten;
  std::string variable;  ///< One in global memory that may change, if there is any.
  CLSEL_FIELDS(questions, macros, units, uses_disk, code_fingerprint, error, kernels, rewritten, variable)
};

}  // namespace clsel
