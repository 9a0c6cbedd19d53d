// What HTP, Qualcomm's NPU backend, adds to the QNN ABI, and the system library that describes context binaries.
#pragma once

#include "qnn/abi/interface.h"

namespace hb::abi {

// Names the chip to compile for. The SoC number moved from byte 4 to byte 8 between API 2.27 and 2.36, and a release
// that finds nothing where it looks may silently compile for the wrong chip. So the number goes in both places.
struct HtpDeviceConfig {
  uint32_t option = 0;  // the SoC
  uint32_t soc_model_before, soc_model;
  uint32_t unused[13] = {};
};

// What HTP reports about a device, through Hardware::details.
struct HtpHardware {
  uint32_t type;
  uint64_t vtcm_mb;
  uint32_t soc_model;
  bool unused[2];
  uint32_t arch;
};

struct HtpGraphConfig {
  enum Option : uint32_t { kOptimization = 1, kVtcmMb = 3, kVectorThreads = 6, kCompilerKey = 7, kCores = 8 };
  struct Optimization {
    uint32_t kind;  // 3: the level
    float value;
  };
  struct CompilerKey {
    const char* key;
    Scalar value;
  };
  Option option;
  union {
    uint64_t words[6] = {};
    Optimization optimization;
    CompilerKey compiler_key;
  };
};
static_assert(sizeof(HtpGraphConfig) == 56);

struct HtpContextConfig {
  // kSpillFillGroup takes the group's first context, then the buffer's size. kReusedIoLimit takes megabytes. The others
  // are flags.
  enum Option : uint32_t {
    kShareWeights = 1,
    kSpillFillGroup = 2,
    kPrepareOnly = 7,
    kExtendedUdma = 11,
    kReusedIoLimit = 17
  };
  Option option;
  uint64_t words[6] = {};
};

struct HtpPowerConfig {
  enum Option : uint32_t { kClocks = 1, kRpcLatency = 2, kRpcPolling = 3 };
  struct Corners {
    uint32_t given, lowest, target, highest;
  };
  // Each `sets_` field says whether the field after it is to be applied.
  struct Clocks {
    uint32_t vote_id, sets_scaling, scaling, mode, sets_sleep_latency, sleep_latency, sets_no_sleep, no_sleep;
    Corners bus, core;
  };
  Option option;
  union {
    Clocks clocks{};
    uint32_t microseconds;
  };
};

// The functions for power votes, which device_infrastructure returns.
struct HtpInfrastructure {
  uint32_t type;
  Status (*create_vote)(uint32_t device, uint32_t core, uint32_t* id);
  Status (*destroy_vote)(uint32_t id);
  Status (*set_vote)(uint32_t id, const HtpPowerConfig** configs);
};

// Where a tensor lies in memory that is shared with the NPU. MemoryDescriptor::custom points to it.
struct HtpSharedBuffer {
  uint32_t type = 1;
  uint64_t size;  // of the whole allocation
  int32_t descriptor;
  uint64_t offset;
};

// One graph of a context binary, as the system library describes it.
struct GraphInfo {
  struct Htp {
    uint32_t version;
    uint64_t spill_fill_bytes;
    uint32_t vtcm_size, optimization_level;
  };
  uint32_t version;
  const char* name;
  uint32_t input_count;
  const Tensor* inputs;
  uint32_t output_count;
  const Tensor* outputs;
  uint64_t unused[2];
  // From version 3.
  uint32_t details_size;
  const Htp* details;
  uint32_t unused_range[2];
};
static_assert(sizeof(GraphInfo) == 88);

// A context binary, as the system library describes it. `version` says which member of the union holds.
struct BinaryInfo {
  struct Graphs {
    uint64_t unused[3];
    uint32_t count;
    const GraphInfo* list;
  };
  struct Version1 {  // and 2
    uint64_t unused[5];
    Graphs graphs;
  };
  struct Version3 {
    uint64_t unused[2];
    Graphs graphs;
    const Platform* platform;
    uint32_t details_size;
    const uint32_t* details;  // on HTP: a version, then the architecture
    uint32_t soc_model;
  };
  uint32_t version;
  alignas(8) uint32_t backend_id;
  const char* build_id;
  Version core_version, backend_version;
  const char* soc_version;
  union {
    Version1 v1;
    Version3 v3;
  };
};
static_assert(sizeof(BinaryInfo) == 144);

// The function table of the system library, QnnSystem.
struct SystemProvider {
  uint32_t backend_id;
  const char* name;
  Version version;
  Status (*create)(Handle* handle);
  Status (*binary_info)(Handle handle, const void* binary, uint64_t size, const BinaryInfo** info, uint64_t* info_size);
  Unused metadata;
  Status (*free)(Handle handle);
};
static_assert(offsetof(SystemProvider, create) == 32);

using GetSystemProviders = Status (*)(const SystemProvider*** providers, uint32_t* count);
inline constexpr char kGetSystemProviders[] = "QnnSystemInterface_getProviders";

}  // namespace hb::abi
