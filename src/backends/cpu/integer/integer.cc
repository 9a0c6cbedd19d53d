#include "backends/cpu/integer/integer.h"

namespace hb::cpu::integer {

bool Takes(Value, const Machine&) { return false; }

Emit Select(Value, Selection&) { return nullptr; }

}  // namespace hb::cpu::integer
