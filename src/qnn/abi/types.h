// The data that crosses the QNN C ABI, on 64-bit targets. docs/architecture.md says where these facts come from.
#pragma once

#include <cstdint>

namespace hb::abi {

// The result of a call. Its low 16 bits are a Code, and zero is success.
using Status = uint64_t;
using Handle = void*;

enum Code : uint32_t {
  kSuccess = 0,
  kNotSupported = 1000,
  kOutOfMemory = 1002,
  kSystemFailure = 1003,
  kBadArgument = 1004,
  kRestarted = 1007,
  kUnavailable = 1010,
  kCrashed = 1011,
  kGeneralFailure = 1100,
  kUnknownProperty = 2000,
  kOpRefused = 3110,
  kCannotStart = 4000,
  kBinaryVersion = 5004,
  kBinaryUnreadable = 5005,
  kBadGraphArgument = 6000,
  kBadGraphHandle = 6001,
  kNoSuchGraph = 6002,
  kFinalizeFailed = 6022,
  kNotFinalized = 6023,
  kTimedOut = 6033,
  kBadTensor = 7004,
};

struct Version {
  uint32_t major, minor, patch;
};

// The last two hexadecimal digits, read as a decimal number, give the width in bits.
enum class DataType : uint32_t {
  kInt8 = 0x008,
  kInt16 = 0x016,
  kInt32 = 0x032,
  kInt64 = 0x064,
  kUInt8 = 0x108,
  kUInt16 = 0x116,
  kUInt32 = 0x132,
  kUInt64 = 0x164,
  kFloat16 = 0x216,
  kFloat32 = 0x232,
  kFloat64 = 0x264,
  kFixed4 = 0x304,  // two to a byte, the first in the low bits
  kFixed8 = 0x308,
  kFixed16 = 0x316,
  kFixed32 = 0x332,
  kUFixed8 = 0x408,
  kUFixed16 = 0x416,
  kUFixed32 = 0x432,
  kBool = 0x508,
};

// A value narrower than 64 bits lies at the start of `bits`.
struct Scalar {
  DataType type;
  uint64_t bits;
};

// value = (level + offset) * scale, so the offset is the negative of ONNX's zero point.
struct ScaleOffset {
  float scale;
  int32_t offset;
};

// The same, with an offset that need not be whole.
struct FloatScaleOffset {
  float scale;
  float offset;
};

inline constexpr uint32_t kUndefined = 0x7FFFFFFF;

// A tensor's quantization. `kind` says which member of the union holds.
struct Encoding {
  enum Kind : uint32_t {
    kPerTensor = 0,
    kPerAxis = 1,
    kNarrowPerTensor = 2,
    kNarrowPerAxis = 3,
    kPerBlock = 4,
    kFloatPerBlock = 11,
    kNone = kUndefined
  };
  struct PerAxis {
    int32_t axis;
    uint32_t count;
    const ScaleOffset* pairs;
  };
  // Values of fewer bits, each stored in a whole element.
  struct NarrowPerTensor {
    uint32_t bits;
    ScaleOffset pair;
  };
  struct NarrowPerAxis {
    uint32_t bits;
    int32_t axis;
    uint32_t count;
    const float* scales;
    const int32_t* offsets;  // null for zeros
  };
  struct PerBlock {
    const uint32_t* block;  // its size along each axis
    const ScaleOffset* pairs;
  };
  // Narrow values in blocks, for a float operator.
  struct FloatPerBlock {
    uint32_t bits;
    const uint32_t* block;
    const FloatScaleOffset* pairs;  // by output channel, and then by block
  };

  uint32_t defined = kUndefined;  // 1 when given
  Kind kind = kNone;
  union {
    NarrowPerAxis narrow_per_axis{};
    NarrowPerTensor narrow_per_tensor;
    PerAxis per_axis;
    PerBlock per_block;
    FloatPerBlock float_per_block;
    ScaleOffset per_tensor;
  };
};

enum class Role : uint32_t { kInput = 0, kOutput = 1, kInputOutput = 2, kInternal = 3, kStatic = 4, kAbsent = 5 };

// What Tensor::data points to. kLent is our own addition: see extension.h.
enum class Memory : uint32_t { kPointer = 0, kRegistered = 1, kLent = 0x48420001 };

struct Tensor {
  alignas(8) uint32_t version = 1;
  alignas(8) uint32_t id = 0;  // set by the backend
  const char* name = nullptr;
  Role role = Role::kInternal;
  uint32_t format = 0;  // dense
  DataType type = DataType::kFloat32;
  Encoding encoding;
  uint32_t rank = 0;
  const uint32_t* dims = nullptr;
  Memory memory = Memory::kPointer;
  void* data = nullptr;  // or the handle of registered memory
  uint32_t size = 0;
  // From version 2.
  const uint8_t* dynamic_dims = nullptr;
  uint32_t sparsity[4] = {};
};

struct Param {
  enum Kind : uint32_t { kScalar = 0, kTensor = 1 };
  Kind kind = kScalar;
  const char* name = nullptr;
  union {
    Tensor tensor{};
    Scalar scalar;
  };
};

// One node of a graph. The ABI passes this struct by value.
struct OpConfig {
  uint32_t version = 1;
  const char* name = nullptr;
  const char* package = nullptr;
  const char* type = nullptr;
  uint32_t param_count = 0;
  Param* params = nullptr;
  uint32_t input_count = 0;
  Tensor* inputs = nullptr;
  uint32_t output_count = 0;
  Tensor* outputs = nullptr;
};

inline constexpr char kStandardPackage[] = "qti.aisw";
inline constexpr char kOwnPackage[] = "hexbridge";

// A config of a device, context, graph or signal. They are passed as null-terminated lists of pointers.
struct Config {
  enum : uint32_t { kCustom = 0, kContextPriority = 1, kDevicePlatform = 1, kSignalTimeout = 2 };
  uint32_t option = kCustom;
  union {
    const void* pointer = nullptr;
    uint64_t number;
  };
};

enum class LogLevel : uint32_t { kError = 1, kWarning = 2, kInfo = 3, kVerbose = 4 };

struct ProfileEvent {
  enum Type : uint32_t { kInit = 100, kFinalize = 300, kExecute = 400, kNode = 404, kBackend = 1000 };
  enum Unit : uint32_t { kMicroseconds = 1, kBytes = 2, kCycles = 3, kCount = 4 };
  uint32_t type;
  uint32_t unit;
  uint64_t value;
  const char* identifier;
};
enum class ProfileLevel : uint32_t { kBasic = 1, kDetailed = 2 };

static_assert(sizeof(Scalar) == 16 && sizeof(Encoding) == 40 && sizeof(Tensor) == 144 && sizeof(Param) == 160 &&
              sizeof(OpConfig) == 80 && sizeof(Config) == 16);

}  // namespace hb::abi
