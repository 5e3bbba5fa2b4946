#include "kernels/histogram.h"

#include "binding/exports.h"
#include "binding/views.h"

namespace tensordump::binding {
namespace {

void countInBins(const Napi::CallbackInfo& call) {
  const kernels::Bins bins{viewed<double>(call[1]), viewed<double>(call[2])};
  if (call[0].As<Napi::TypedArray>().TypedArrayType() == napi_float32_array) {
    kernels::countInBins(viewed<float>(call[0]), bins);
  } else {
    kernels::countInBins(viewed<double>(call[0]), bins);
  }
}

}  // namespace

void exportHistogram(Napi::Env env, Napi::Object exports) {
  exports["countInBins"] = Napi::Function::New<countInBins>(env);
}

}  // namespace tensordump::binding
