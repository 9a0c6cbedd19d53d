// The option table, with a row for each option. The parser, its warnings and docs/options.md all work from these rows.
#pragma once

#include <variant>

#include "options/options.h"

namespace hb {

// The kinds of value that an option may take.
struct Flag {};
struct Text {
  std::string_view form;  // for the docs
  bool is_path = false;   // it may start with ~
};
constexpr Text PathText(std::string_view form) { return {form, true}; }
struct OneOf {
  std::vector<std::string_view> choices;
};
struct Range {
  int64_t lowest, highest;
};
struct Seconds {};
using Allowed = std::variant<Flag, Text, OneOf, Range, Seconds>;

// One option. Owner is the struct that receives its value: Options or RunOptions.
template <class Owner>
struct Row {
  std::string_view name;
  // Where the value goes. It is monostate for an option that is only checked, and `help` then says why that has no
  // effect.
  std::variant<std::monostate, bool Owner::*, int64_t Owner::*, double Owner::*, std::string Owner::*> field;
  Allowed allowed;
  std::string_view preset;  // the default, as a user would write it; empty for none
  std::string_view help;
  unsigned backends = kAnyBackend;
  std::string_view needs = {};  // the option that must be on for this one to matter
};

OneOf PerformanceModes();

const std::vector<Row<Options>>& ProviderRows();
const std::vector<Row<Options>>& SessionRows();
const std::vector<Row<RunOptions>>& RunRows();
const std::vector<Row<RunOptions>>& DynamicRows();

// The allowed values in words: "one of off, basic", "an integer from 0 to 3".
std::string Describe(const Allowed& allowed);

}  // namespace hb
