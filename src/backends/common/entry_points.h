// The C interface of our backends. exports/exports.cc exports these functions under the names that clients look for.
#pragma once

#include "qnn/abi/extension.h"
#include "qnn/abi/interface.h"

namespace hb::backend {

// Implements QnnInterface_getProviders. The list has one provider, with our table of QNN functions.
abi::Status GetProviders(const abi::Provider*** providers, uint32_t* count);
// Returns our private additions to QNN, which qnn/abi/extension.h describes.
const abi::Extension* GetExtension();

}  // namespace hb::backend
