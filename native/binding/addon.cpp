#include "binding/exports.h"

namespace {

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  tensordump::binding::exportCollector(env, exports);
  tensordump::binding::exportKernels(env, exports);
  tensordump::binding::exportLayout(env, exports);
  tensordump::binding::exportProcesses(env, exports);
  tensordump::binding::exportStorage(env, exports);
  tensordump::binding::exportCompare(env, exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(tensordump, initialize)
