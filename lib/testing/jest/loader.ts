// jest's loader has no hook but mocks, and a mock would displace the user's own. So a runtime is seen in the call of
// node:vm that makes its module: `compileFunction` in jest 30, `runInContext` in jest 29, and for an ES module
// `SourceTextModule`.
import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import vm from 'node:vm';
import type { Registry } from '../../runtimes/registry.js';
import { withReport } from '../../runtimes/self-report.js';
import { wrapped } from '../wrapped.js';

type Evaluate = (module: { exports: unknown }) => unknown;

/** The script of jest 29 gives an object, with the module's function under this key. */
const MODULE_KEY = 'Object.<anonymous>';
const ORIGINALS = Symbol.for('tensordump.originals');

/** Returns the way to stop. A file that fails to load never calls that, so the next starts from Node's own functions. */
export function hookLoader(registry: Registry): () => void {
  const originals = Reflect.get(vm.compileFunction, ORIGINALS) ?? {
    compileFunction: vm.compileFunction,
    runInContext: vm.Script.prototype.runInContext,
    SourceTextModule: vm.SourceTextModule,
  };
  const { compileFunction, runInContext, SourceTextModule } = originals;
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
  Reflect.set(vm.compileFunction, ORIGINALS, originals);
  vm.Script.prototype.runInContext = function (context, options?: vm.RunningScriptOptions & { filename?: string }) {
    const made = runInContext.call(this, context, options);
    if (!options?.filename || !Object.hasOwn(Object(made), MODULE_KEY)) return made;
    return { [MODULE_KEY]: reporting(made[MODULE_KEY], options.filename) };
  };
  // Node has this class only under --experimental-vm-modules.
  vm.SourceTextModule &&= new Proxy(SourceTextModule, {
    construct(target, [source, options]) {
      const path = options?.identifier ?? '';
      const url = isAbsolute(path) ? pathToFileURL(path).href : '';
      return new target(withReport(url, { format: 'module', source }, registry).source, options);
    },
  });
  return () => {
    vm.SourceTextModule &&= SourceTextModule;
    vm.compileFunction = compileFunction;
    vm.Script.prototype.runInContext = runInContext;
  };
}
