#include <cstring>

#include "binding/exports.h"
#include "binding/views.h"
#include "parallel/pairs.h"

namespace tensordump::binding {
namespace {

// Values that a JavaScript function hands over, a chunk at a time.
class ScriptValues final : public parallel::Values {
 public:
  explicit ScriptValues(Napi::Function fetch) : fetch_(fetch) {}

  const std::byte* read(uint64_t offset, std::span<std::byte> buffer, bool, parallel::ReadAhead&) override {
    const Napi::Env env = fetch_.Env();
    const Napi::HandleScope scope(env);
    const Napi::Value bytes = fetch_({Napi::Number::New(env, offset), Napi::Number::New(env, buffer.size())});
    std::memcpy(buffer.data(), viewed(bytes).data(), buffer.size());
    return buffer.data();
  }

  bool concurrent() const override { return false; }

 private:
  Napi::Function fetch_;
};

// Reads the plan that lib/native/compare.ts writes.
class Plan {
 public:
  Plan(const double* numbers, Napi::Array sources) : next_(numbers), sources_(sources) {}

  parallel::Pair pair() { return {take<uint64_t>(), shape(), rule(), side(), side()}; }

 private:
  template <class T = double>
  T take() {
    return static_cast<T>(*next_++);
  }

  std::vector<uint64_t> shape() {
    std::vector<uint64_t> extents(take<size_t>());
    for (uint64_t& extent : extents) extent = take<uint64_t>();
    return extents;
  }

  kernels::Rule rule() { return {take(), take(), take(), take(), take(), take(), take(), take(), take(), take()}; }

  parallel::Side side() { return {static_cast<Dtype>(take<int>()), values()}; }

  std::unique_ptr<parallel::Values> values() {
    if (const int count = take<int>(); count >= 0) {
      std::vector<parallel::Extent> extents(count);
      for (parallel::Extent& extent : extents) {
        extent = {take<int>(), take<uint64_t>(), take<uint64_t>(), std::nullopt};
        if (const double checksum = take(); checksum >= 0) extent.checksum = static_cast<uint32_t>(checksum);
      }
      return std::make_unique<parallel::FileValues>(extents);
    }
    const Napi::Value source = sources_.Get(nextSource_++);
    if (source.IsFunction()) return std::make_unique<ScriptValues>(source.As<Napi::Function>());
    return std::make_unique<parallel::MemoryValues>(viewed(source).data());
  }

  const double* next_;
  Napi::Array sources_;
  uint32_t nextSource_ = 0;
};

void comparePairs(const Napi::CallbackInfo& call) {
  Plan plan(viewed<double>(call[1]).data(), call[2].As<Napi::Array>());
  std::vector<parallel::Pair> pairs(call[0].As<Napi::Number>().Uint32Value());
  for (parallel::Pair& pair : pairs) pair = plan.pair();
  parallel::comparePairs(pairs, kernels::Masks(viewed<kernels::MaskRange>(call[3])),
                         viewed<parallel::Outcome>(call[4]));
}

}  // namespace

void exportCompare(Napi::Env env, Napi::Object exports) {
  exports["comparePairs"] = Napi::Function::New<comparePairs>(env);
}

}  // namespace tensordump::binding
