// The two symbols that each of our backend libraries exports. This file is compiled into each of them.
#include "backends/common/entry_points.h"
#include "base/export.h"

HEXBRIDGE_EXPORT hb::abi::Status QnnInterface_getProviders(const hb::abi::Provider*** providers, uint32_t* count) {
  return hb::backend::GetProviders(providers, count);
}

HEXBRIDGE_EXPORT const hb::abi::Extension* HexbridgeBackend_getExtension() { return hb::backend::GetExtension(); }
