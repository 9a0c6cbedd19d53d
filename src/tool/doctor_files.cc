// The doctor's checks of the machine, the environment and the files around a backend.
#include <algorithm>

#include "base/cpu_features.h"
#include "base/library.h"
#include "base/npu_driver.h"
#include "base/paths.h"
#include "base/system.h"
#include "qnn/client/locate.h"
#include "tool/doctor.h"

namespace hb::tool {
namespace {

bool IsFile(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(path, unreadable);
}

bool HoldsBackend(const Path& folder) {
  return IsFile(folder / LibraryFileName("QnnHtp")) || IsFile(folder / LibraryFileName("QnnGpu"));
}

void ExamineVariables(Json& section) {
  section["variables"] = Json::object();
  for (const char* name :
       {"HEXBRIDGE_QNN_DIR", "HEXBRIDGE_CACHE_DIR", "HEXBRIDGE_CPU_ISA", "ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH"}) {
    if (const auto value = GetVariable(name)) section["variables"][name] = *value;
  }
  const std::string_view skel_variable = SkelPathVariable();
  const std::string adsp = GetVariable(SkelPathVariable()).value_or("");
  // A colon after the first letter belongs to a Windows drive, and is not a separator.
  const auto has_colons = [](const std::string& folder) { return folder.find(':', 2) != std::string::npos; };
  if (std::ranges::any_of(Split(adsp, ';'), has_colons)) {
    AddFinding(section, kProblem,
               fmt::format("{}={} has colons. Its separator is a semicolon on every system.", skel_variable, adsp));
  } else if (!adsp.empty()) {
    AddFinding(section, kNote, fmt::format("The NPU looks for its Skel library in {}={} first.", skel_variable, adsp));
  }
  if (skel_variable != "ADSP_LIBRARY_PATH" && GetVariable("ADSP_LIBRARY_PATH")) {
    AddFinding(section, kNote, fmt::format("ADSP_LIBRARY_PATH has no effect while {} is set.", skel_variable));
  }
  const std::optional<std::string> folder = GetVariable("HEXBRIDGE_QNN_DIR");
  try {
    if (std::error_code unreadable; folder && !std::filesystem::is_directory(ExpandHome(*folder), unreadable)) {
      AddFinding(section, kProblem, fmt::format("HEXBRIDGE_QNN_DIR={} is not a folder. Mend it or unset it.", *folder));
    } else if (const auto named = qnn::NamedQualcommFolder(); named && !HoldsBackend(*named)) {
      AddFinding(section, kProblem,
                 fmt::format("Qualcomm's libraries should be in {}, which HEXBRIDGE_QNN_DIR or the installed "
                             "onnxruntime-qnn names, but there is no {}. Point the variable at the folder that holds "
                             "that file, or install onnxruntime-qnn again.",
                             TextOf(*named), LibraryFileName("QnnHtp")));
    }
  } catch (const InvalidArgument& error) {
    AddFinding(section, kProblem, fmt::format("HEXBRIDGE_QNN_DIR is unusable: {}.", error.what()));
  }
}

// Empty if HEXBRIDGE_QNN_DIR is unusable, which ExamineVariables reports.
std::vector<Path> SearchedFolders() {
  try {
    return qnn::SearchFolders();
  } catch (const InvalidArgument&) {
    return {};
  }
}

}  // namespace

Json ExamineMachine() {
  const std::string platform = qnn::PlatformOfFile(FileHolding(reinterpret_cast<const void*>(&ExamineMachine)));
  Json section = {{"name", "machine"}, {"platform", platform}, {"has_npu", HasNpu()}};
  AddFinding(section, kFine, fmt::format("Hexbridge {} on {}.", HEXBRIDGE_VERSION, platform));
  try {
    AddFinding(section, kFine, fmt::format("The CPU backend's instruction set is {}.", NameOf(ChosenIsa())));
  } catch (const Error& error) {
    AddFinding(section, kProblem, error.what());
  }
  AddFinding(
      section, HasNpu() ? kFine : kNote,
      HasNpu()
          ? "A Qualcomm NPU is present."
          : "The system shows no Qualcomm NPU. Without one, HTP works only on x86-64, where it compiles and emulates.");
  if (IsX64OnArm()) {
    AddFinding(section, kNote,
               "This is x64 code on an Arm PC. It reaches the NPU through Qualcomm's ARM64EC libraries, but whatever "
               "runs on the CPU is emulated. The ARM64 build of Python avoids that.");
  }
  ExamineVariables(section);
  std::vector<std::string> places;
  for (const Path& folder : SearchedFolders()) places.push_back(TextOf(folder));
  section["searched"] = places;
  if (places.empty()) return section;
  AddFinding(section, kFine,
             fmt::format("Libraries are sought in {}, and then in the system's folders.", Enumerate(places, SIZE_MAX)));
  return section;
}

void ExamineCompanions(const Path& htp_library, int arch, Json& section) {
  const std::vector<std::string> problems = qnn::CompanionProblems(htp_library, arch);
  const auto has_found = [&](const char* key, std::string_view value) {
    const Json& findings = section["findings"];
    return std::any_of(findings.begin(), findings.end(),
                       [&](const Json& one) { return one[key].get<std::string>() == value; });
  };
  for (const std::string& problem : problems) {
    if (!has_found("text", problem)) AddFinding(section, kProblem, problem);
  }
  if (!has_found("level", kProblem)) AddFinding(section, kFine, "The files that it needs are beside it.");
}

void ExamineCopies(const Path& library, Json& section) {
  std::set<Path> seen;
  for (const Path& folder : SearchedFolders()) {
    const Path copy = folder / library.filename();
    std::error_code unreadable;
    if (!IsFile(copy) || std::filesystem::equivalent(copy, library, unreadable) || !seen.insert(copy).second) continue;
    const std::string sdk = qnn::SdkOfFile(copy);
    AddFinding(section, kNote,
               fmt::format("Another copy, {}{}, is not used.", TextOf(copy), sdk.empty() ? "" : " from SDK " + sdk));
  }
}

}  // namespace hb::tool
