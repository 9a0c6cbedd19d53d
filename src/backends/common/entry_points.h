#pragma once

#include "qnn/abi/extension.h"
#include "qnn/abi/interface.h"

namespace hb::backend {

abi::Status GetProviders(const abi::Provider*** providers, uint32_t* count);
const abi::Extension* GetExtension();

}  // namespace hb::backend
