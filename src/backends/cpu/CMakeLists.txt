hexbridge_part(cpu USES backend_common)
hexbridge_backend(HexbridgeCpu cpu)
