#include "ort/api.h"

namespace hb::ort {

void Check(OrtStatus* status) {
  if (!status) return;
  const Owned<OrtStatus> owner(status, api->ReleaseStatus);
  Fail("ONNX Runtime failed: {}", api->GetErrorMessage(status));
}

OrtStatus* StatusOfException() noexcept {
  try {
    throw;
  } catch (const InvalidBinary& error) {
    return api->CreateStatus(ORT_INVALID_GRAPH, error.what());
  } catch (const InvalidArgument& error) {
    return api->CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return api->CreateStatus(ORT_FAIL, "Hexbridge ran out of memory. Use smaller shapes, or fewer sessions.");
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return api->CreateStatus(ORT_FAIL, "A QNN backend threw an exception that is not a standard one.");
  }
}

Logger LogTo(const OrtLogger* logger) {
  return {[logger](Severity severity, const std::string& text) {
    const OrtLoggingLevel level = severity == Severity::kWarning ? ORT_LOGGING_LEVEL_WARNING
                                  : severity == Severity::kInfo  ? ORT_LOGGING_LEVEL_INFO
                                                                 : ORT_LOGGING_LEVEL_VERBOSE;
    api->ReleaseStatus(api->Logger_LogMessage(logger, level, text.c_str(), ORT_TSTR("hexbridge"), 0, kProviderName));
  }};
}

}  // namespace hb::ort
