// jest's loader has no hook but mocks, and a mock would displace the user's own. So a runtime is seen in the call of
// node:vm that makes its module: `compileFunction` in jest 30, and `runInContext` in jest 29.
import vm from 'node:vm';
import type { Registry } from '../../runtimes/registry.js';
import { wrapped } from '../wrapped.js';

type Evaluate = (module: { exports: unknown }) => unknown;

/** The script of jest 29 gives an object, with the module's function under this key. */
const MODULE_KEY = 'Object.<anonymous>';
const ORIGINALS = Symbol.for('tensordump.originals');

/** Returns the way to stop. A file that fails to load never calls that, so the next starts from Node's own functions. */
export function hookLoader(registry: Registry): () => void {
  const { compileFunction, runInContext } = Reflect.get(vm.compileFunction, ORIGINALS) ?? {
    compileFunction: vm.compileFunction,
    runInContext: vm.Script.prototype.runInContext,
  };
  const reporting = (evaluate: Evaluate, path = ''): Evaluate => {
    const name = registry.packageAt(path);
    if (name === undefined) return evaluate;
    return wrapped(evaluate, (call, [module]) => {
      call();
      registry.loaded(name, module.exports, path);
    });
  };

  vm.compileFunction = (code, parameters, options) => {
    const made = compileFunction(code, parameters, options);
    return options?.parsingContext && parameters?.[0] === 'module' ? reporting(made, options.filename) : made;
  };
  Reflect.set(vm.compileFunction, ORIGINALS, { compileFunction, runInContext });
  vm.Script.prototype.runInContext = function (context, options?: vm.RunningScriptOptions & { filename?: string }) {
    const made = runInContext.call(this, context, options);
    if (!options?.filename || !Object.hasOwn(Object(made), MODULE_KEY)) return made;
    return { [MODULE_KEY]: reporting(made[MODULE_KEY], options.filename) };
  };
  return () => {
    vm.compileFunction = compileFunction;
    vm.Script.prototype.runInContext = runInContext;
  };
}
