// Proving that a decoder's layers treat each token by itself, attention apart. Only then may a prompt be padded, or
// read in chunks.
#pragma once

#include "decoder/attentions.h"

namespace hb::decoder {

// `layers` were imported at `lengths`. They may also pick out the last token, for an output with no axis of tokens.
bool KeepsTokensApart(const Layers& layers, const std::vector<Attention>& attentions, const Form& form,
                      const Lengths& lengths);

}  // namespace hb::decoder
