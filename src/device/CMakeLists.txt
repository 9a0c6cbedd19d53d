hexbridge_part(device USES client passes)
