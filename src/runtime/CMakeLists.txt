hexbridge_part(runtime USES device program)
