// HEXBRIDGE_EXPORT marks a function that a shared library exports under its C name.
#pragma once

#ifdef _WIN32
#define HEXBRIDGE_EXPORT extern "C" __declspec(dllexport)
#else
#define HEXBRIDGE_EXPORT extern "C" __attribute__((visibility("default")))
#endif
