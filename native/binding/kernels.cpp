#include "binding/exports.h"

namespace tensordump::binding {

void exportKernels(Napi::Env, Napi::Object) {}

}  // namespace tensordump::binding
