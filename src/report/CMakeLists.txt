hexbridge_part(report USES partition compile)
