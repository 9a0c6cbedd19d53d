hexbridge_part(program USES client)
