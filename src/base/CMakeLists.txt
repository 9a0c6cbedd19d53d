hexbridge_part(base)
