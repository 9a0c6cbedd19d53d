hexbridge_part(session USES client onnx passes)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ../program/*.cc ../device/*.cc ../partition/*.cc ../compile/*.cc ../runtime/*.cc
     ../ep_context/*.cc ../report/*.cc)
target_sources(hb_session PRIVATE ${sources})
