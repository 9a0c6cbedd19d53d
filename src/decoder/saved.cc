#include "decoder/saved.h"

#include <algorithm>

#include "onnx/serialize.h"

namespace hb::decoder {
namespace {

void ExpectSound(bool holds) {
  if (!holds) Fail<InvalidBinary>("its decoder is malformed");
}

void PutResult(ByteWriter& out, const HostResult& result) {
  out.Put(result.value);
  out.Put(result.role);
}

void PutOpenType(ByteWriter& out, const OpenType& type) {
  out.Put(type.dtype);
  PutEach(out, type.sizes, [&](const Size& size) {
    out.Put(size.factor);
    out.Put(size.length);
    out.Put<uint8_t>(size.per_sequence);
  });
}

// Each method reads one thing, and checks it against what has been read before.
class FormReader {
 public:
  explicit FormReader(ByteReader& in) : in_(in) {}

  Form Read() {
    form_.host = onnx::GetModel(in_);
    form_.inputs = GetEach(in_, [&] { return Type(); });
    form_.stand_ins = GetEach(in_, [&] { return Type(); });
    ExpectSound(form_.inputs.size() == form_.host.main.inputs.size() &&
                form_.stand_ins.size() <= form_.host.values.size());
    form_.outputs = GetEach(in_, [&] { return ReadOutput(); });
    form_.caches = GetEach(in_, [&] { return ReadCache(); });
    ExpectSound(!form_.caches.empty() && form_.caches[0].grows() &&
                std::ranges::is_partitioned(form_.caches, &Cache::grows));
    for (int32_t place = 0; const Output& output : form_.outputs)
      ExpectSound(std::ranges::count(form_.caches, place++, &Cache::output) ==
                  (output.source == Output::Source::kCache));
    form_.masks = GetEach(in_, [&] { return ReadMask(); });
    form_.feeds = GetEach(in_, [&] { return Feed{Result(0), Type()}; });
    ExpectSound(std::ranges::all_of(form_.feeds, &OpenType::IsByToken, &Feed::type));
    form_.is_divisible = Flag();
    return std::move(form_);
  }

 private:
  bool Flag() { return in_.Get<uint8_t>() != 0; }

  template <class T>
  T Between(T least, T most) {
    const T value = in_.Get<T>();
    ExpectSound(value >= least && value <= most);
    return value;
  }

  int32_t PlaceIn(const auto& list, int32_t least = 0) { return Between(least, static_cast<int32_t>(list.size()) - 1); }

  HostResult Result(int32_t least = -1) {
    return {PlaceIn(form_.host.values, least), Between(Role::kNone, Role::kEvicted)};
  }

  OpenType Type() {
    const auto size = [&] {
      return Size{Between<int64_t>(0, INT32_MAX), Between(Length::kNone, Length::kWindow), Flag()};
    };
    OpenType type{Between(DType::kFloat32, DType::kBool), GetEach(in_, size)};
    Verify(type.At({1, 1, 1, 1, 1}));
    return type;
  }

  Output ReadOutput() {
    using enum Output::Source;
    const Output::Source source = Between(kCache, kInput);
    Output output{source, source == kInput ? PlaceIn(form_.inputs) : PlaceIn(form_.host.values), Type()};
    ExpectSound(output.type.IsByToken());
    return output;
  }

  Cache ReadCache() {
    const Cache cache{PlaceIn(form_.inputs),
                      PlaceIn(form_.outputs, -1),
                      Between(Growth::kNone, Growth::kWindowed),
                      Flag(),
                      Result(),
                      Result()};
    const OpenType& type = form_.inputs[cache.input];
    ExpectSound(cache.starts || cache.growth != Growth::kWindowed);
    ExpectSound(cache.grows() == (cache.output >= 0) && IsFloat(type.dtype) && type.sizes.size() == 4);
    for (const size_t axis : {1, 3})
      ExpectSound(type.sizes[axis] == Size{std::max<int64_t>(type.sizes[axis].factor, 1)});
    return cache;
  }

  Mask ReadMask() {
    constexpr int64_t kMostHeads = 1 << 16;
    const auto term = [&] {
      return Term{Between(Term::Kind::kAdd, Term::Kind::kFloor), Result(), in_.Get<double>(), Flag()};
    };
    Mask mask{
        PlaceIn(form_.caches), Between<int64_t>(1, kMostHeads), Result(), Result(), GetEach(in_, term), Flag(), Flag()};
    ExpectSound(mask.heads % GroupsOf(form_, form_.caches[mask.cache]) == 0);
    return mask;
  }

  ByteReader& in_;
  Form form_;
};

bool HasTypes(const auto& ports, const std::vector<TensorType>& types) {
  return std::ranges::equal(ports, types, [](const auto& port, const TensorType& type) { return port.type == type; });
}

}  // namespace

std::string SaveDecoder(const Form& form, const std::vector<GraphKey>& keys) {
  ByteWriter out;
  onnx::Put(out, form.host, std::vector<bool>(form.host.values.size(), true));
  for (const auto* types : {&form.inputs, &form.stand_ins})
    PutEach(out, *types, [&](const OpenType& type) { PutOpenType(out, type); });
  PutEach(out, form.outputs, [&](const Output& output) {
    out.Put(output.source);
    out.Put(output.index);
    PutOpenType(out, output.type);
  });
  PutEach(out, form.caches, [&](const Cache& cache) {
    out.Put(cache.input);
    out.Put(cache.output);
    out.Put(cache.growth);
    out.Put<uint8_t>(cache.holds_keys);
    PutResult(out, cache.starts);
    PutResult(out, cache.total);
  });
  PutEach(out, form.masks, [&](const Mask& mask) {
    out.Put(mask.cache);
    out.Put(mask.heads);
    PutResult(out, mask.first);
    PutResult(out, mask.last);
    PutEach(out, mask.terms, [&](const Term& term) {
      out.Put(term.kind);
      PutResult(out, term.tensor);
      out.Put(term.number);
      out.Put<uint8_t>(term.is_flat);
    });
    out.Put<uint8_t>(mask.is_by_head);
    out.Put<uint8_t>(mask.zero_if_hidden);
  });
  PutEach(out, form.feeds, [&](const Feed& feed) {
    PutResult(out, feed.result);
    PutOpenType(out, feed.type);
  });
  out.Put<uint8_t>(form.is_divisible);
  PutEach(out, keys, [&](const GraphKey& key) {
    for (const int64_t size : {key.batch, key.tokens, key.capacity, key.source_capacity}) out.Put(size);
    out.Put(key.storage);
  });
  return std::move(out.bytes);
}

SavedDecoder ReadDecoder(const std::string& bytes, const std::vector<Program>& programs) {
  ByteReader in(CopyBlob(bytes.data(), bytes.size()));
  const auto size = [&](int64_t least) {
    const auto value = in.Get<int64_t>();
    ExpectSound(value >= least && value <= kLargestCapacity);
    return value;
  };
  const auto key = [&] { return GraphKey{size(1), size(1), size(1), size(0), in.Get<Storage>()}; };
  try {
    SavedDecoder saved{FormReader(in).Read(), GetEach(in, key)};
    const auto fits = [&](const GraphKey& own, const Program& program) {
      return (own.storage == Storage::kHalf || own.storage == Storage::kFloat) &&
             HasTypes(program.inputs, InputTypes(saved.form, own)) &&
             HasTypes(program.outputs, OutputTypes(saved.form, own));
    };
    ExpectSound(!programs.empty() && std::ranges::equal(saved.keys, programs, fits));
    return saved;
  } catch (const Error& error) {
    throw InvalidBinary(error.what());
  }
}

}  // namespace hb::decoder
