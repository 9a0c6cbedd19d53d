#include "backends/opencl/program.h"

#include <bit>

#include "base/digest.h"
#include "base/envelope.h"
#include "base/files.h"

namespace hb::opencl {
namespace {

constexpr Format kProgramFormat{"HBOPENCL", 1};

constexpr std::pair<std::string_view, const char*> kFiles[] = {
#include "kernel_files.inc"
};

const char* File(std::string_view name) {
  for (const auto& [file, text] : kFiles) {
    if (file == name) return text;
  }
  Fail("there is no kernel named {}", name);
}

std::string FullText(const ProgramSource& source) {
  return fmt::format("#define WIDTH {}\n#define MAX_LOCAL_SIZE {}\n{}{}{}{}#line 1\n{}", source.width,
                     source.cooperating_items, File("access"), File("work_group"), File("formulas"), source.definitions,
                     File(source.family));
}

// Quantize breaks ties as the ONNX standard does only if division rounds correctly, which OpenCL does not by default.
std::string OptionsFor(const DeviceInfo& device) {
  return device.divides_exactly ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
}

void Build(cl_program program, const DeviceInfo& device, std::string_view family) {
  const cl_int status = Cl().BuildProgram(program, 1, &device.id, OptionsFor(device).c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    Fail("The OpenCL compiler of {} refused the kernel {}:\n{}", device.name, family,
         QueryText(Cl().GetProgramBuildInfo, program, device.id, CL_PROGRAM_BUILD_LOG));
  }
  Check(status, fmt::format("build the kernel {}", family));
}

ClProgram Finish(ClOwned<cl_program> program, const DeviceInfo& device, std::string_view family) {
  Build(program.get(), device, family);
  const std::string name = fmt::format("hexbridge_{}", family);
  ClOwned<cl_kernel> kernel = Create("create " + name, Cl().CreateKernel, program.get(), name.c_str());
  const auto max_group_size =
      Query<size_t>(Cl().GetKernelWorkGroupInfo, kernel.get(), device.id, CL_KERNEL_WORK_GROUP_SIZE);
  return {std::move(program), std::move(kernel), std::bit_floor(max_group_size)};
}

ClOwned<cl_program> Load(cl_context context, const DeviceInfo& device, const Path& file) {
  // A driver does not check a binary, and may crash on a damaged one. So the envelope's digest is checked first.
  const Blob binary = OpenEnvelope(kProgramFormat, ReadFile(file)).GetAligned();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  return Create("load a cached kernel", Cl().CreateProgramWithBinary, context, 1, &device.id, &binary.size, &bytes,
                nullptr);
}

void Save(cl_program program, const Path& file) {
  MakePrivateFolder(file.parent_path());
  std::string binary(Query<size_t>(Cl().GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  if (binary.empty()) return;
  char* bytes = binary.data();
  Check(Cl().GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr), "export a kernel");
  ByteWriter out = BeginEnvelope(kProgramFormat);
  out.PutAligned(binary);
  WriteFileAtomically(file, SealEnvelope(std::move(out)));
}

}  // namespace

ClProgram BuildProgram(cl_context context, const DeviceInfo& device, const ProgramSource& source,
                       const Path& cache_folder) {
  const std::string text = FullText(source);
  const Digest key =
      Hash(fmt::format("{}\n{}\n{}\n{}\n{}", device.platform, device.name, device.driver, OptionsFor(device), text));
  const Path file = cache_folder / (key.Hex() + ".kernel");
  if (!cache_folder.empty()) {
    try {
      return Finish(Load(context, device, file), device, source.family);
    } catch (const Error&) {
      // The file is absent or damaged, or the driver no longer accepts it. The program is built from its text below.
    }
  }
  const char* characters = text.c_str();
  ClProgram built =
      Finish(Create("take a kernel's text", Cl().CreateProgramWithSource, context, 1, &characters, nullptr), device,
             source.family);
  if (!cache_folder.empty()) {
    try {
      Save(built.program.get(), file);
    } catch (const Error&) {
      // The cache is optional, and a full disk must not stop a model from running.
    }
  }
  return built;
}

}  // namespace hb::opencl
