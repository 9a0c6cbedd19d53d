"""What callers do with a decoder beyond plain generation, and the steps that cannot be read in chunks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from decoders import WORDS, Conversation, Design, Speaker, decoder_model
from onnx import TensorProto, helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers import float16
from support import assert_close, open_session, relu_model

AS_NPU = {"npu_rewrites": 1}
ON_CPU = pytest.mark.parametrize("options", [{}, AS_NPU], ids=["in_place", "mirrored"])


@ON_CPU
@pytest.mark.parametrize("form", ["grouped", "scatter"])
def test_a_shared_buffer_gets_the_new_rows_and_keeps_the_unused_ones(form, options):
    conversation = Conversation(decoder_model(form=form), "cpu", options, capacity=300).run_through(prompt=200)
    speaker = conversation.ours
    assert all(np.isnan(rows[:, :, speaker.length :]).all() for rows in speaker.caches.values())


def test_nan_in_the_unused_rows_does_not_cost_the_npu_a_run():
    conversation = Conversation(decoder_model(form="grouped"), "htp", {"verify": "on"}, capacity=64).run_through()
    assert conversation.close().share > 0.99


@ON_CPU
@pytest.mark.parametrize("masking", ["add", "select", "infinite"])
def test_the_padding_of_a_prompt_gets_the_models_own_results(masking, options):
    conversation = Conversation(decoder_model(masking=masking), "cpu", options, batch=2)
    conversation.say(9, padding=4)
    assert_close(conversation.logits[:1], conversation.logits[1:], 1e-4)


@ON_CPU
@pytest.mark.parametrize("window", [0, 3])
def test_grouped_sequences_of_different_lengths_are_written_where_each_ends(window, options):
    conversation = Conversation(decoder_model(form="grouped", window=window), "cpu", options, batch=2)
    speakers, tokens = (conversation.ours, conversation.theirs), np.arange(24).reshape(2, 12)
    for columns, mask in [
        (slice(9), np.arange(9) < [[4], [9]]),
        *((slice(i, i + 1), np.ones((2, 1))) for i in (9, 10, 11)),
    ]:
        ours, theirs = (speaker.step(tokens[:, columns], mask.astype(np.int64)) for speaker in speakers)
        assert_close([ours], [theirs], 1e-4)
        assert_close(*(list(speaker.caches.values()) for speaker in speakers), 1e-4)


def test_the_capacity_follows_the_text():
    conversation = Conversation(decoder_model(layers=1), "cpu", AS_NPU | {"decoder_sizes": "12"})
    for count in 10, 1, 1, 1, 499, 1:
        conversation.say(count)
    conversation.change(Speaker.rewind, 505)
    conversation.say(1)
    sizes = [("128 tokens", 12), ("a token", 12), ("a token", 512), ("128 tokens", 512), ("a token", 1024)]
    assert conversation.close().graphs == [f"{tokens} and a cache of up to {rows}" for tokens, rows in sizes]


def test_a_very_long_prompt_is_read_in_pieces_on_the_cpu():
    conversation = Conversation(decoder_model(layers=1, window=100), "cpu")
    conversation.say(2100)
    assert conversation.close().graphs == ["a token", "52 tokens", "2048 tokens"]


@pytest.mark.parametrize("design", [Design(causal=False), Design(head="sum")], ids=["sees_ahead", "mixes_tokens"])
def test_a_prompt_whose_tokens_depend_on_later_ones_is_read_whole(design):
    conversation = Conversation(decoder_model(design), "cpu", AS_NPU)
    conversation.say(150)
    conversation.say(1)
    assert conversation.close().graphs == [f"{n} and a cache of up to 512" for n in ("150 tokens", "a token")]


def test_a_cached_value_beyond_fp16_is_not_clipped():
    conversation = Conversation(decoder_model(layers=1), "htp", {"verify": "on"})
    for _ in range(3):
        conversation.say(1)

    def enlarge(speaker):
        speaker.caches["past_key_values.0.decoder.value"][0, 0, :, :2] = [3e5, 1e5]

    conversation.change(enlarge)
    conversation.say(1)
    assert conversation.close().share < 0.99


def test_a_long_text_is_not_compared_for_each_token():
    conversation = Conversation(decoder_model(layers=1), "htp")
    for _ in range(100):
        conversation.say(1)
    assert 3 < conversation.close().report["summary"]["comparisons"] < 15


def test_the_cpu_answers_while_the_graphs_are_compiled(capfd):
    Conversation(decoder_model(layers=1), "htp", {"wait_for_npu": 0, "verify": "on"}, strict=False).run_through()
    assert "Our CPU backend answers a new shape" in capfd.readouterr().err


@ON_CPU
def test_threads_share_a_session_with_texts_of_their_own(options):
    model = decoder_model()
    conversations = [Conversation(model, "cpu", options) for _ in range(4)]
    for seed, conversation in enumerate(conversations):
        conversation.ours.session, conversation.rng = conversations[0].ours.session, np.random.default_rng(seed)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Conversation.run_through, conversations))


def test_a_deadline_does_not_read_beyond_the_callers_buffers():
    conversation = Conversation(decoder_model(), "cpu", {"run_timeout_s": 60}).run_through()
    assert conversation.close().graphs[1] == "a token and a cache of up to 512"


@ON_CPU
def test_a_longer_present_may_lie_on_its_past(options):
    conversation = Conversation(decoder_model(layers=1), "cpu", options)
    conversation.say(5)
    ours, token, one = conversation.ours, np.array([[7]]), np.ones((1, 1), np.int64)
    binding, buffers = ours.session.io_binding(), []
    binding.bind_output("logits")
    for name, value in ours.feed(token, one).items():
        binding.bind_cpu_input(name, value)
    for name, rows in ours.caches.items():
        buffers.append(np.resize(rows, (1, 2, 6, rows.shape[3])))
        binding.bind_input(name, "cpu", 0, rows.dtype, rows.shape, buffers[-1].ctypes.data)
        present = name.replace("past_key_values", "present")
        binding.bind_output(present, "cpu", 0, rows.dtype, buffers[-1].shape, buffers[-1].ctypes.data)
    ours.session.run_with_iobinding(binding)
    logits = conversation.theirs.step(token, one)
    assert_close([binding.get_outputs()[0].numpy(), *buffers], [logits, *conversation.theirs.caches.values()], 1e-4)


def merged(model):
    """The model as one branch of an If, whose other branch returns zeros."""
    graph, branches = model.graph, {}
    for name in "then_branch", "else_branch":
        outputs = [
            helper.make_tensor_value_info(f"{name}.{port.name}", TensorProto.FLOAT, None) for port in graph.output
        ]
        zeros = onnx.numpy_helper.from_array(np.zeros((1, 1, 1), np.float32))
        nodes = [helper.make_node("Constant", [], [port.name], value=zeros) for port in outputs]
        branches[name] = helper.make_graph(nodes, name, [], outputs)
    renamed = {port.name: f"then_branch.{port.name}" for port in graph.output}
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = [renamed.get(name, name) for name in names]
    del branches["then_branch"].node[:]
    branches["then_branch"].node.extend(graph.node)
    del graph.node[:]
    graph.node.append(helper.make_node("If", ["use_cache_branch"], list(renamed), "choice", **branches))
    graph.input.append(helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1]))
    return model


@pytest.mark.parametrize("strict", [True, False])
def test_a_merged_decoder_is_one_in_its_cached_branch(strict):
    conversation = Conversation(merged(decoder_model(cross=True)), "cpu", AS_NPU, source=7, strict=strict).run_through()
    speaker = conversation.ours
    feed = speaker.feed(np.array([[3]]), np.ones((1, 1), np.int64)) | {"use_cache_branch": np.array([False])}
    assert speaker.session.run(["logits"], feed | speaker.caches)[0].tolist() == [[[0]]]
    del speaker
    assert [name[:7] for name in conversation.close().graphs[:2]] == ["128 tok", "a token"]


def test_a_model_that_returns_its_weights_is_compiled_by_shape_and_says_why(capfd):
    model = decoder_model(layers=1)
    (softmax,) = [node for node in model.graph.node if node.op_type == "Softmax"]
    model.graph.output.append(helper.make_tensor_value_info(softmax.output[0], TensorProto.FLOAT, None))
    assert set(Conversation(model, "cpu", AS_NPU).run_through().close().graphs) == {"by shape"}
    assert f"not as a decoder: the output '{softmax.output[0]}' has the length of a cache" in capfd.readouterr().err


def test_heads_that_take_their_groups_in_turn_are_not_mistaken_for_the_usual_order():
    model = decoder_model(layers=1)
    for node in model.graph.node:
        if node.op_type == "Unsqueeze" and node.input[0].startswith("present"):
            (axis,) = [tensor for tensor in model.graph.initializer if tensor.name == node.input[1]]
            axis.CopyFrom(onnx.numpy_helper.from_array(np.array([1]), axis.name))
    assert set(Conversation(model, "cpu").run_through().close().graphs) == {"by shape"}


@ON_CPU
def test_a_token_beyond_the_vocabulary_is_an_error_and_the_session_goes_on(options):
    conversation = Conversation(decoder_model(layers=1), "cpu", options)
    with pytest.raises(Fail, match=f"index {WORDS} is out of range"):
        Speaker(conversation.ours.session, 1).step(np.array([[WORDS]]), np.ones((1, 1), np.int64))
    conversation.run_through()


def test_sizes_for_a_model_that_is_no_decoder_get_a_warning(capfd):
    open_session(relu_model(), "cpu", {"decoder_sizes": "64"}).run(None, {"x": np.zeros((2, 8), np.float32)})
    assert "decoder_sizes has no effect" in capfd.readouterr().err


@pytest.mark.parametrize("form", ["plain", "grouped"])
def test_a_model_in_fp16_has_its_caches_mirrored_on_the_cpu_too(form):
    model = float16.convert_float_to_float16(decoder_model(form=form), max_finite_val=65504)
    conversation = Conversation(model, "cpu")
    conversation.tolerance = 2e-2
    assert conversation.run_through().close().graphs[1] == "a token and a cache of up to 512"


@ON_CPU
def test_dynamic_quantisation_mixes_tokens_so_a_prompt_is_not_padded(options, tmp_path):
    onnx.save(decoder_model(layers=1), tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "model.onnx", weight_type=QuantType.QUInt8)
    conversation = Conversation(tmp_path / "model.onnx", "cpu", options)
    conversation.tolerance = 2e-2
    assert {name.partition(" and")[0] for name in conversation.run_through().close().graphs} == {
        "a token",
        "9 tokens",
        "3 tokens",
    }
