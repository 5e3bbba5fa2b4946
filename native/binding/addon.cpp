#include "binding/exports.h"

namespace {

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  tensordump::binding::exportKernels(env, exports);
  tensordump::binding::exportCompare(env, exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(tensordump, initialize)
