hexbridge_part(padding USES compile)
