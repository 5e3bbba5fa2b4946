#include "kernels/kernels.h"

#include <algorithm>

#include "binding/exports.h"
#include "binding/views.h"
#include "kernels/histogram.h"

namespace tensordump::binding {
namespace {

Dtype dtypeOf(const Napi::Value& code) { return static_cast<Dtype>(code.As<Napi::Number>().Uint32Value()); }

void statistics(const Napi::CallbackInfo& call) {
  viewed<Stats>(call[2]).front() = kernels::statistics(dtypeOf(call[0]), viewed(call[1]));
}

Napi::Value allFinite(const Napi::CallbackInfo& call) {
  return Napi::Boolean::New(call.Env(), kernels::allFinite(viewed<float>(call[0])));
}

void mergeStatistics(const Napi::CallbackInfo& call) {
  kernels::merge(viewed<Stats>(call[0]).front(), Stats(viewed<Stats>(call[1]).front()));
}

Napi::Value checksum(const Napi::CallbackInfo& call) {
  return Napi::Number::New(call.Env(), kernels::checksum(viewed(call[0]), call[1].As<Napi::Number>().Uint32Value()));
}

void decode(const Napi::CallbackInfo& call) {
  kernels::decode(dtypeOf(call[0]), viewed(call[1]), viewed<double>(call[2]).data());
}

void swapBytes(const Napi::CallbackInfo& call) {
  kernels::swapBytes(call[0].As<Napi::Number>().Uint32Value(), viewed(call[1]));
}

// The layout is the offset, then the shape, then the strides.
void gather(const Napi::CallbackInfo& call) {
  const size_t bytes = call[1].As<Napi::Number>().Uint32Value();
  const auto layout = viewed<double>(call[2]);
  const size_t ndim = layout.size() / 2;
  int64_t axes[2 * kMaxNdim];
  std::copy(layout.begin() + 1, layout.end(), axes);
  const std::byte* origin = viewed(call[0]).data() + static_cast<size_t>(layout[0]) * bytes;
  kernels::gather({origin, bytes, {axes, ndim}, {axes + ndim, ndim}}, call[3].As<Napi::Number>().Int64Value(),
                  viewed(call[4]));
}

void countInBins(const Napi::CallbackInfo& call) {
  const kernels::Bins bins{viewed<double>(call[1]), viewed<double>(call[2])};
  if (call[0].As<Napi::TypedArray>().TypedArrayType() == napi_float32_array) {
    kernels::countInBins(viewed<float>(call[0]), bins);
  } else {
    kernels::countInBins(viewed<double>(call[0]), bins);
  }
}

}  // namespace

void exportKernels(Napi::Env env, Napi::Object exports) {
  exports["statistics"] = Napi::Function::New<statistics>(env);
  exports["allFinite"] = Napi::Function::New<allFinite>(env);
  exports["mergeStatistics"] = Napi::Function::New<mergeStatistics>(env);
  exports["checksum"] = Napi::Function::New<checksum>(env);
  exports["decode"] = Napi::Function::New<decode>(env);
  exports["swapBytes"] = Napi::Function::New<swapBytes>(env);
  exports["gather"] = Napi::Function::New<gather>(env);
  exports["countInBins"] = Napi::Function::New<countInBins>(env);
}

}  // namespace tensordump::binding
