// The rows that define the options.
#pragma once

#include <variant>

#include "options/options.h"

namespace hb {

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

template <class Owner>
struct Row {
  std::string_view name;
  // monostate for an option that is only checked; `help` then says why it has no effect.
  std::variant<std::monostate, bool Owner::*, int64_t Owner::*, double Owner::*, std::string Owner::*> field;
  Allowed allowed;
  std::string_view preset;
  std::string_view help;
  unsigned backends = kAnyBackend;
  std::string_view needs = {};  // the option that must be on for this one to matter
};

const std::vector<Row<Options>>& ProviderRows();
const std::vector<Row<Options>>& SessionRows();
const std::vector<Row<RunOptions>>& RunRows();
const std::vector<Row<RunOptions>>& DynamicRows();

// "one of off, basic", "an integer from 0 to 3"
std::string Describe(const Allowed& allowed);

}  // namespace hb
