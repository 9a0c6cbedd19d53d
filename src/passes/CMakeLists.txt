hexbridge_part(passes USES ir SUBFOLDERS simplify quantize legalize htp htp/optimize htp/workarounds)
