// Recognising a decoder by its structure, and cutting it into the host's half and the layers.
#pragma once

#include "decoder/attentions.h"

namespace hb::decoder {

struct Decoder {
  Analysis analysis;
  Form form;
};

// `is_on` chooses the branch of a merged decoder. Null if that has no cache that grows. Throws Unsupported or
// InvalidArgument, with the reason, if it has one and still does not have a decoder's form.
std::shared_ptr<const Decoder> Recognize(const onnx::Model& whole, bool is_on);

// The place of an attention's mask among those of the form; null if it is not there.
std::optional<size_t> PlaceOfMask(const Form& form, const Attention& attention);

}  // namespace hb::decoder
