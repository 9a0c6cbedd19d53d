hexbridge_part(ir USES base)
