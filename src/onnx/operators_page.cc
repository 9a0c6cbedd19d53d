#include "onnx/operators_page.h"

#include <fmt/ranges.h>

#include <tuple>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

`hexbridge-tool operators` prints this page from the table that the provider uses.

Each operator is composed from QNN's primitives, so one list serves every backend. A node that cannot be taken stays with
ONNX Runtime, and the report gives the reason.

- **Fixed inputs** are the inputs, counted from 0, whose values must be known when the graph is compiled. They must follow
  from constants, shapes and [settings](shapes.md#settings).
- **Types** are float32, float16, bool, integers of 8 to 64 bits, and quantised integers of 2 to 16 bits. Strings,
  bfloat16, float8 and float4 stay with ONNX Runtime.
- **float64** is never computed in a narrower type. The CPU backend runs it on plain kernels that are not tuned. On the
  NPU and the GPU it stays with ONNX Runtime, unless it follows from constants and shapes, or is only an input or output
  that is cast from or to another float. The same holds for operators on integers whose results are defined through real
  numbers: Shrink, ReduceL2, ReduceLogSum, ReduceLogSumExp, and Pow with an exponent that may be a fraction. With CPU
  fallback disabled, a backend that computes in fp16 takes all of these, and runs them on the host.
- **Limits** are rank {}, fewer than 2^32 elements in a tensor, and {} steps of an unrolled operator.
- A node with an attribute that is not supported is refused.

## Taken

| Operator | From opset | Fixed inputs | Notes |
|---|---|---|---|
)";

constexpr std::string_view kOnHtp = R"(
## Results that differ on HTP

These were seen on Qualcomm's x86 emulator. No device has run them. They are within what [checked answers](checked-answers.md)
accept. Where one of them spoils an output by more than that, its nodes move to the host. A step is the distance between two
neighbouring values of a quantised type.

| Kind | What happens |
|---|---|
| Precision | Floats are computed in float16, which has 11 bits. |
| 8-bit softmax | Over rows of 80 to 1,000 values it was 2 to 9 steps off. Below a scale of 1/1024 it is computed in 16 bits. |
| Sigmoid | Straight after a product or a convolution it is up to 0.004 off. |
| 16-bit quantisation | Results are not within one step: activations and softmax are up to 20 steps off, and a layer with a large bias about 100. Nodes that must run in float16 between 16-bit tensors are named in a warning. |
| Masks | The masks that are added before a softmax are made smaller, so that their sum stays above -49,152. That leaves room in float16 for the scores. |
| Ties | A value that float16 rounds to or across a tie may fall the other way: in Round, Floor, a comparison, ArgMax or a nearest GridSample. A quantised operator may be one step off. |

With `verify=off`, these reach the caller too:

| Kind | What happens |
|---|---|
| Range | Values beyond 65,504 are lost. The emulator keeps an overflow finite; from v79 on, Qualcomm reports that a device gives NaN or infinity. |
| NaN and infinity | On the emulator they become finite numbers. The logarithm of zero is -16.6, that of the smallest float16. |
| Sine and cosine | They lose precision from about 30 radians on, and Tan does near its poles. |
| Saturation | The compiler may merge quantised operators, and then no longer cuts values off at the range between them. It does so for the parts of a Concat, unless a part's range ends at zero. A Clip always holds. |
| Integers | They are computed in 32 bits. An input that does not fit is an error; a result that overflows saturates. TopK tells them apart only up to 2^24. |
| Indices | One that is out of range may not be reported. |
)";

}  // namespace

std::string OperatorsPage() {
  Rows rows = Importers();
  const auto key = [](const Importer& row) {
    return std::tuple(row.name.find('.') != std::string_view::npos, row.name, row.first_opset);
  };
  std::sort(rows.begin(), rows.end(), [&](const Importer& a, const Importer& b) { return key(a) < key(b); });
  std::string page = fmt::format(kIntroduction, kMaxRank, kMaxSteps);
  for (const Importer& row : rows) {
    page += fmt::format("| {} | {} | {} | {} |\n", row.name, row.first_opset, fmt::join(row.fixed_inputs, ", "),
                        row.limits);
  }
  page +=
      "\n## Left to ONNX Runtime\n\nThese stay with ONNX Runtime, as does any other operator.\n\n| Operators | Why "
      "|\n|---|---|\n";
  for (const auto& [kind, reason, names] : LeftOutOperators())
    page += fmt::format("| {} | {} |\n", fmt::join(names, ", "), reason);
  return page.append(kOnHtp);
}

}  // namespace hb::onnx
