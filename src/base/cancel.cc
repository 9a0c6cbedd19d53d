#include "base/cancel.h"

namespace hb {
namespace {

thread_local const std::atomic<bool>* cancel_flag = nullptr;

}  // namespace

BackgroundScope::BackgroundScope(const std::atomic<bool>& flag) { cancel_flag = &flag; }
BackgroundScope::~BackgroundScope() { cancel_flag = nullptr; }

bool IsInBackground() { return cancel_flag != nullptr; }
bool IsCancelled() { return cancel_flag != nullptr && *cancel_flag; }

}  // namespace hb
