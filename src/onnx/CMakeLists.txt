hexbridge_part(onnx USES ir)
file(GLOB operators CONFIGURE_DEPENDS operators/*.cc)
target_sources(hb_onnx PRIVATE ${operators})
