hexbridge_part(options USES base)
