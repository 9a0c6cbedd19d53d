hexbridge_part(verify USES runtime compile)
