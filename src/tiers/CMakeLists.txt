hexbridge_part(tiers USES runtime)
