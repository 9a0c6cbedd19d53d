// hexbridge-tool doctor: which backends to examine, and the verdict.
#include "tool/doctor.h"

#include <algorithm>

#include "base/library.h"
#include "base/system.h"
#include "options/chip_names.h"
#include "qnn/client/locate.h"
#include "tool/command.h"

namespace hb::tool {
namespace {

struct Candidate {
  std::string name, library;
  bool is_expected;  // whether its absence is a problem
};

struct DoctorRequest {
  Entries options;  // the provider options for every backend, apart from backend_path
  int arch = 0;
  double timeout_s = 120;
};

std::vector<Candidate> Candidates(const std::string& type, const std::string& path) {
  if (!path.empty()) return {{"given", path, true}};
  const auto own = [](std::string_view stem) { return TextOf(OwnFolder() / LibraryFileName(stem)); };
  std::vector<Candidate> all = {{"cpu", own("HexbridgeCpu"), true},
                                {"gpu", own("HexbridgeGpu"), type == "gpu"},
                                {"htp", "QnnHtp", HasNpu() || !type.empty()}};
  if (HasNpu()) all.push_back({"adreno", "QnnGpu", false});
  std::erase_if(all, [&](const Candidate& one) {
    return !type.empty() && one.name != (type == "npu" ? "htp" : type) && !(type == "gpu" && one.name == "adreno");
  });
  if (all.empty()) Fail<InvalidArgument>("--backend cannot be '{}': it must be cpu, gpu or htp", type);
  return all;
}

bool HasProblem(const Json& section) {
  return std::any_of(section["findings"].begin(), section["findings"].end(),
                     [](const Json& finding) { return finding["level"].get<std::string>() == kProblem; });
}

bool IsQualcommInstalled() {
  std::error_code unreadable;
  return GetVariable("HEXBRIDGE_QNN_DIR") || std::filesystem::exists(qnn::NeighboringQualcommFolder(), unreadable);
}

void Examine(const Candidate& candidate, const DoctorRequest& request, Json& section) {
  Entries options = request.options;
  // The bare name QnnCpu means our CPU backend, as it does in a session.
  const bool is_alias = qnn::LibraryStem(candidate.library) == "QnnCpu" && !PathOf(candidate.library).has_parent_path();
  Path library;
  try {
    library = qnn::FindLibrary(is_alias ? "HexbridgeCpu" : candidate.library);
  } catch (const Error& error) {
    // Only a path can fail here, and a path is either the user's or that of one of our own libraries.
    return AddFinding(section, kProblem, error.what());
  }
  options["backend_path"] = section["library"] = TextOf(library);
  Probe(options, request.timeout_s, section);
  library = PathOf(section["library"].get<std::string>());
  if (!library.has_parent_path()) section["status"] = "absent";
  if (section["status"] == "absent") {
    const bool is_lost = candidate.name == "htp" && !library.has_parent_path() && IsQualcommInstalled();
    for (Json& finding : section["findings"]) finding["level"] = candidate.is_expected || is_lost ? kProblem : kNote;
    return;
  }
  if (qnn::LibraryStem(TextOf(library)) == "QnnHtp" && !qnn::PlatformOfFile(library).empty())
    ExamineCompanions(library, section.value("htp_arch", request.arch), section);
  ExamineCopies(library, section);
}

void Print(const Json& section) {
  fmt::print("{}\n", section["name"].get<std::string>());
  for (const Json& finding : section["findings"])
    fmt::print("  {:<8} {}\n", finding["level"].get<std::string>(), finding["text"].get<std::string>());
  std::fflush(stdout);
}

DoctorRequest ReadRequest(std::map<std::string, std::string>& flags) {
  DoctorRequest request;
  if (flags.contains("--soc")) {
    try {
      const std::vector<Chip> chips = ParseChips(request.options["soc_model"] = flags["--soc"]);
      if (chips.size() != 1) throw InvalidArgument("it takes one chip");
      request.arch = chips[0].arch;
    } catch (const InvalidArgument& error) {
      Fail<InvalidArgument>("--soc cannot be '{}': {}", flags["--soc"], error.what());
    }
  }
  if (flags.contains("--timeout")) {
    request.timeout_s = static_cast<double>(ParseInteger(flags["--timeout"]).value_or(0));
    if (request.timeout_s < 1 || request.timeout_s > 1e6) Fail<InvalidArgument>("--timeout takes 1 to 1000000 seconds");
  }
  return request;
}

}  // namespace

int DoctorCommand(Words words) {
  auto flags = ParseFlags(words, {"--backend", "--backend-path", "--soc", "--timeout"});
  if (flags.contains("--backend") && flags.contains("--backend-path"))
    Fail<InvalidArgument>("give --backend or --backend-path, not both");
  const bool as_json = flags.contains("--json");
  const DoctorRequest request = ReadRequest(flags);
  const std::vector<Candidate> candidates = Candidates(Lowercase(Trim(flags["--backend"])), flags["--backend-path"]);

  bool is_well = true;
  const auto conclude = [&](Json section) {
    if (HasProblem(section)) section["status"] = kProblem;
    if (!section.contains("status")) section["status"] = kFine;
    is_well = is_well && !HasProblem(section);
    if (!as_json) Print(section);
    return section;
  };
  Json report = {{"hexbridge", HEXBRIDGE_VERSION}, {"machine", conclude(ExamineMachine())}};
  for (const Candidate& candidate : candidates) {
    Json section = {{"name", candidate.name}, {"status", kFine}, {"findings", Json::array()}};
    Examine(candidate, request, section);
    report["backends"].push_back(conclude(std::move(section)));
  }
  report["ok"] = is_well;
  fmt::print("{}\n", as_json ? JsonText(report) : is_well ? "\nAll is well." : "\nSomething needs mending.");
  return is_well ? 0 : 1;
}

}  // namespace hb::tool
