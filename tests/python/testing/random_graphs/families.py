"""The blocks that each family of graphs draws from. A block that is listed twice is twice as likely."""

from .control import by_shape, control_flow
from .elementwise import activation, arithmetic, choose, function, spelt_activation
from .images import convolution, image_norm, mobile_block, padding, pointwise, pooling, resize, shuffle
from .integers import cast, integer_product, whole_numbers
from .movement import gather, join, pixels_and_tokens, reduction, repeat, reshape, slicing, transpose
from .tokens import attention, linear, recurrent, row_norm, softmax

MOVES = [transpose, transpose, reshape, reshape, slicing, gather, join, repeat, reduction, padding]
IMAGES = [convolution] * 5 + [pointwise, pointwise, pooling, pooling, padding, resize, image_norm, shuffle, join]
TOKENS = [linear] * 4 + [
    row_norm,
    row_norm,
    attention,
    attention,
    softmax,
    slicing,
    gather,
    join,
    integer_product,
    recurrent,
]
MAPS = [activation, activation, arithmetic, arithmetic, arithmetic, spelt_activation]
FAMILIES = {
    "images": IMAGES * 2 + MAPS * 3 + MOVES + [pixels_and_tokens, softmax, integer_product],
    "tokens": TOKENS * 2 + MAPS * 2 + MOVES + [pixels_and_tokens, convolution],
    "moves": MOVES * 3 + MAPS + [softmax, linear, choose, function, cast],
    "integers": MOVES + [whole_numbers] * 8 + [cast, cast, cast, choose, choose],
    "large": [
        convolution,
        pointwise,
        mobile_block,
        mobile_block,
        pooling,
        activation,
        arithmetic,
        join,
    ],  # only by --family
    "control": [control_flow] * 6 + [by_shape] * 4 + MOVES + MAPS + [linear, function, choose],
}
