// What a context model keeps of a decoder beside its compiled graphs: the form, with the host's nodes and constants.
#pragma once

#include "decoder/ports.h"
#include "program/program.h"

namespace hb::decoder {

struct SavedDecoder {
  Form form;
  std::vector<GraphKey> keys;  // of the partition's programs, in their order
};

std::string SaveDecoder(const Form& form, const std::vector<GraphKey>& keys);

// Throws InvalidBinary unless a step of the form is safe to run on `programs`.
SavedDecoder ReadDecoder(const std::string& bytes, const std::vector<Program>& programs);

}  // namespace hb::decoder
