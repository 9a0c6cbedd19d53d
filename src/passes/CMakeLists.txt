hexbridge_part(passes USES ir SUBFOLDERS simplify quantize legalize placement htp htp/optimize htp/workarounds)
