#include "options/chip_names.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace hb {
namespace {

using NameWords = std::vector<std::string>;

constexpr std::string_view kDigits = "0123456789";

// Words that makers and systems put around a chip's name, and that tell no two chips apart.
constexpr std::string_view kFillers[] = {
    "qualcomm", "qti",     "qcom",    "htp",      "technologies", "inc",    "snapdragon", "dragonwing", "microsoft",
    "oryon",    "kryo",    "hexagon", "adreno",   "cpu",          "npu",    "gpu",        "soc",        "chip",
    "chipset",  "mobile",  "compute", "platform", "processor",    "series", "for",        "galaxy",     "leading",
    "version",  "edition", "5g",      "up",       "to",           "r",      "tm"};
// A number before one of these is a clock or a count, as in "3.40 GHz" and "12 Core(s)".
constexpr std::string_view kUnits[] = {"ghz", "mhz", "core", "cores", "logical", "cpus", "nm", "tops"};

bool IsAmong(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

// Runs of ASCII letters and digits, in lower case. All else separates them, which covers the trademark signs and the
// dashes and spaces of typeset text. "+" reads as "plus", and a decimal point stays in its number.
NameWords WordsOf(std::string_view typed) {
  std::string text = Lowercase(typed);
  for (size_t plural = text.find("(s)"); plural != std::string::npos; plural = text.find("(s)")) text.erase(plural, 3);
  const auto is_digit = [&](size_t place) { return place < text.size() && text[place] >= '0' && text[place] <= '9'; };
  std::string spaced;
  for (size_t place = 0; const char letter : text) {
    const bool is_point = letter == '.' && is_digit(place - 1) && is_digit(place + 1);
    const bool is_kept = is_digit(place++) || is_point || (letter >= 'a' && letter <= 'z');
    spaced += is_kept ? std::string(1, letter) : letter == '+' ? " plus " : " ";
  }
  NameWords words;
  for (std::string& word : Split(spaced, ' ')) {
    for (const std::string_view brand : {"qualcomm", "snapdragon"}) {
      if (word.starts_with(brand) && word != brand) word.erase(0, brand.size());
    }
    words.push_back(std::move(word));
  }
  return words;
}

enum class Cores : uint8_t { kKeep, kDrop };

// The words that may tell a chip. A count of cores does for some names, as in "X Plus 8-core".
NameWords TellingWords(std::string_view text, Cores cores) {
  const NameWords words = WordsOf(text);
  NameWords kept;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const size_t digits = std::min(word.find_first_not_of("0123456789."), word.size());
    const bool is_split = digits == word.size() && i + 1 < words.size();
    const std::string unit = is_split ? words[i + 1] : word.substr(digits);
    if (digits > 0 && IsAmong(kUnits, unit)) {
      if (cores == Cores::kKeep && unit.starts_with("core")) kept.push_back(word.substr(0, digits) + "core");
      i += is_split;
    } else if (!IsAmong(kFillers, word)) {
      kept.push_back(word);
    }
  }
  return kept;
}

std::string Joined(std::span<const std::string> words) {
  std::string text;
  for (const std::string& word : words) text += word;
  return text;
}

std::optional<Chip> ChipSoldAs(std::span<const std::string> words) {
  for (const Chip& chip : KnownChips()) {
    for (const std::string& name : Split(chip.sold_as, ',')) {
      if (Joined(WordsOf(name)) == Joined(words)) return chip;
    }
  }
  return std::nullopt;
}

// A laptop's part number, such as "x1e80100": the generation, the tier, two digits for the model, and three more
// characters that are often left out. The first generation has two dies, and models from 60 up have the larger.
std::optional<Chip> LaptopChip(std::string_view part) {
  if (!part.starts_with("x1") && !part.starts_with("x2")) return std::nullopt;
  const bool is_first = part[1] == '1', is_elite = part.substr(2).starts_with('e');
  part.remove_prefix(is_elite || part.substr(2).starts_with('p') ? 3 : 2);
  if ((part.size() != 2 && part.size() != 5) || part.find_first_not_of(kDigits) < std::min<size_t>(part.size(), 3)) {
    return std::nullopt;
  }
  return ChipNumbered(!is_first ? 88 : is_elite || part[0] >= '6' ? 60 : 120);
}

// The letters after a part's digits mark a variant or a speed bin, and the NPU is the same in all.
std::optional<Chip> ChipOfPart(std::string_view text) {
  constexpr size_t kLongestSuffix = 4;
  for (const Chip& chip : KnownChips()) {
    for (std::string part : Split(Lowercase(chip.parts), ',')) {
      part.resize(part.find_last_of(kDigits) + 1);
      if (!text.starts_with(part)) continue;
      const std::string_view suffix = text.substr(part.size());
      if (suffix.size() <= kLongestSuffix && suffix.find_first_of(kDigits) == std::string_view::npos) return chip;
    }
  }
  return LaptopChip(text);
}

// Finds the longest run of words that is a part number, and removes it.
std::optional<Chip> TakePart(NameWords& words) {
  for (size_t length = std::min<size_t>(words.size(), 3); length > 0; --length) {
    for (auto first = words.begin(); words.end() - first >= length; ++first) {
      const std::optional<Chip> chip = ChipOfPart(Joined(std::span(first, length)));
      if (!chip) continue;
      words.erase(first, first + static_cast<std::ptrdiff_t>(length));
      return chip;
    }
  }
  return std::nullopt;
}

std::optional<Chip> ChipOfArch(std::string_view text) {
  const auto chips = KnownChips();
  const auto found = std::ranges::find(chips, ParseInteger(text).value_or(0), &Chip::arch);
  return found == chips.end() ? std::nullopt : std::optional(*found);
}

[[noreturn]] void RejectName() {
  std::vector<std::string> known;
  for (const Chip& chip : KnownChips()) {
    if (chip.sold_as.empty()) continue;
    known.push_back(fmt::format("{} ({})", Split(chip.sold_as, ',')[0], Split(chip.parts, ',')[0]));
  }
  Fail<InvalidArgument>(
      "it must be a QNN SoC number such as 60, an architecture such as v73, a part number such as X1E-80-100, or one "
      "of "
      "the chips {}. `hexbridge-tool chips` lists them all",
      Enumerate(known, known.size()));
}

Chip ParseChip(std::string_view text) {
  NameWords words = TellingWords(text, Cores::kDrop);
  // A part number is the more exact, since one name may cover two chips.
  if (const std::optional<Chip> chip = TakePart(words)) {
    std::optional<Chip> other = ChipSoldAs(words);
    if (!other) other = TakePart(words);
    if (!other || other->arch == chip->arch) return *chip;
    Fail<InvalidArgument>("it names both {} and {}. Give one, or put a comma between them", chip->Describe(),
                          other->Describe());
  }
  if (const std::optional<Chip> chip = ChipSoldAs(TellingWords(text, Cores::kKeep))) return *chip;
  if (const std::optional<Chip> chip = ChipSoldAs(words)) return *chip;
  if (words.size() == 1 && words[0].starts_with('v')) {
    if (const std::optional<Chip> chip = ChipOfArch(words[0].substr(1))) return *chip;
  }
  // Qualcomm numbers its chips in order, and is far from this limit.
  constexpr int kLargestNumber = 255;
  const int64_t number = ParseInteger(text).value_or(0);
  if (number < 1 || number > kLargestNumber) RejectName();
  const Chip chip = ChipNumbered(static_cast<int>(number));
  // The SoCs 79 and 81 are network processors with no NPU, so those numbers can only mean architectures.
  return chip.parts.empty() ? ChipOfArch(text).value_or(chip) : chip;
}

}  // namespace

std::vector<Chip> ParseChips(std::string_view text) {
  std::vector<Chip> chips;
  for (const std::string& item : Split(text, ',')) {
    if (const std::string word = Lowercase(item); word == "cpu" || word == "gpu") {
      Fail<InvalidArgument>(
          "'{}' is a backend and not a chip. A context model serves one backend, so make another with backend_type={}",
          item, word);
    }
    // A processor's description has commas of its own: "Qualcomm Technologies, Inc SM8650", "... CPU, 3417 Mhz".
    if (!TellingWords(item, Cores::kDrop).empty() || WordsOf(item).empty()) chips.push_back(ParseChip(item));
  }
  if (chips.empty() && !Split(text, ',').empty()) RejectName();
  return chips;
}

std::vector<Chip> ParseArchitectures(std::string_view text) {
  std::vector<Chip> chips;
  for (const std::string& item : Split(Lowercase(text), ',')) {
    if (const std::optional<Chip> chip = ChipOfArch(item.substr(item.starts_with('v') ? 1 : 0))) {
      chips.push_back(*chip);
      continue;
    }
    std::vector<std::string> known;
    for (const Chip& chip : KnownChips()) {
      if (known.empty() || known.back() != std::to_string(chip.arch)) known.push_back(std::to_string(chip.arch));
    }
    Fail<InvalidArgument>("it must be one of 0, {}", Enumerate(known, known.size()));
  }
  return chips;
}

std::string ExplainAmbiguousNumber(std::string_view text) {
  std::string said;
  for (const std::string& item : Split(text, ',')) {
    const std::optional<Chip> of_arch = ChipOfArch(item);
    if (!of_arch) continue;
    const Chip chosen = ParseChip(item);
    said += said.empty() ? "" : " ";
    said += chosen.soc_model == of_arch->soc_model
                ? fmt::format("{} is taken as an architecture, so the chip is {}.", item, chosen.Describe())
                : fmt::format(
                      "{0} is taken as a SoC number, so the chip is {1}. For the architecture, write v{0}, "
                      "which gives {2}.",
                      item, chosen.Describe(), of_arch->Describe());
  }
  return said;
}

}  // namespace hb
