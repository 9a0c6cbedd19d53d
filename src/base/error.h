// The exceptions of the whole project. Code throws freely, and each C entry point and each thread catches once.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "base/refusal.h"

namespace hb {

// The base of all our exceptions. It fails the current call, and its text is what the user reads.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

// An option, an input or an operand that cannot be right.
struct InvalidArgument : Error {
  using Error::Error;
};

// Shapes that do not fit together. With placeholder sizes for unknown dimensions, this proves nothing about the model.
struct ShapeMismatch : InvalidArgument {
  using InvalidArgument::InvalidArgument;
};

// A stored graph or context that is damaged, or was made for something else.
struct InvalidBinary : Error {
  using Error::Error;
};

// A valid request that we cannot serve. While partitioning, it leaves the node to ONNX Runtime.
struct Unsupported : Error {
  explicit Unsupported(const std::string& text, RefusalKind why = RefusalKind::kOther) : Error(text), kind(why) {}
  RefusalKind kind;
};

// Throws an E with the formatted text.
template <class E = Error, class... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> text, Args&&... args) {
  throw E(fmt::format(text, std::forward<Args>(args)...));
}

// Throws Unsupported with the formatted text. The kind is kOther unless one is given.
template <class... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> text, Args&&... args) {
  throw Unsupported(fmt::format(text, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void Refuse(RefusalKind kind, fmt::format_string<Args...> text, Args&&... args) {
  throw Unsupported(fmt::format(text, std::forward<Args>(args)...), kind);
}

// Turns an error into the reason for refusing a node. Only Unsupported carries a kind; any other error gets kOther.
inline Refusal RefusalOf(const Error& error) {
  const auto* unsupported = dynamic_cast<const Unsupported*>(&error);
  return {unsupported ? unsupported->kind : RefusalKind::kOther, error.what()};
}

}  // namespace hb
