// Finds the two passes of `grad` and `vjp`. An ES module's exports cannot be wrapped, so they are seen from inside:
// the forward pass builds a linear program, and the backward pass walks it in reverse.
import { watchField } from '../intercept.js';
import { type ModelRun, NO_SITE, type OperationLog } from '../operations.js';
import type { Jaxpr } from './jaxpr.js';
import type { EquationSources } from './origins.js';
import { stackDepth, type Trace, type TracePackage } from './traces.js';

interface ForwardPass {
  readonly trace: Trace;
  /** Unless the pass is part of another's step. */
  readonly run?: ModelRun;
  leave(): void;
}

/** While a differentiated function runs, jax-js's stack has the pass's own trace and the one for derivatives above it. */
const isRunning = ({ trace }: ForwardPass, depth: number): boolean => depth >= trace.main.level + 2;

/** Returns what to call before any work that no trace has asked for, as that may come after a pass has thrown. */
export function watchGradients(
  jax: TracePackage,
  linear: object,
  log: OperationLog,
  origins: EquationSources,
): () => void {
  const passes: ForwardPass[] = [];
  let recoveryDue = false;
  let latest: ModelRun | undefined;

  /** Nothing announces that a differentiated function has thrown. It shows in the depth of jax-js's stack of traces. */
  function endThrownPasses(depth: number): void {
    for (let pass = passes.at(-1); pass && !isRunning(pass, depth); pass = passes.at(-1)) {
      const { run, leave } = pass;
      passes.pop();
      leave();
      if (run) log.guarded(() => log.endRun(run, 'an error in the function under grad', true, NO_SITE));
    }
  }

  /** A backward pass that throws, and a `vjp` whose backward pass never comes, have no end at which to be judged. */
  function leaveLatest(): void {
    const watcher = latest?.open?.watcher;
    log.guarded(() => watcher?.inTurn(() => watcher.judge()));
    latest = undefined;
  }

  /** Passes are synchronous, so any that is left when the call stack is empty has thrown. */
  function recoverLater(): void {
    if (recoveryDue) return;
    recoveryDue = true;
    // Not queueMicrotask, which a test's fake timers would count.
    void Promise.resolve().then(() => {
      recoveryDue = false;
      endThrownPasses(0);
      log.scope = { prefix: '' };
      origins.reset();
      leaveLatest();
    });
  }

  /** The backward pass reads the outputs, then each equation, and last the inputs. */
  function watchBackward(program: Jaxpr, run: ModelRun | undefined): void {
    if (run?.open?.step.sampled !== false) origins.watchEquations(program);
    let previous = '';
    let leave: (() => void) | undefined;
    for (const field of ['inBinders', 'outs', 'eqns']) {
      watchField(program, field, () => {
        if (field === 'eqns' && previous === 'outs') {
          const leaveScope = log.within({ run: log.scope.run ?? run, phase: 'backward' });
          const endPass = origins.beginBackward();
          leave = () => {
            endPass();
            leaveScope();
          };
          recoverLater();
        } else if (field !== 'eqns' && leave) {
          leave();
          leave = undefined;
          if (run) log.guarded(() => log.endRun(run));
        }
        previous = field;
      });
    }
  }

  log.intercept<Trace, [{ val: unknown }]>(linear, 'newArg', (trace, [{ val }]) => {
    if (passes.at(-1)?.trace !== trace) {
      endThrownPasses(trace.main.level);
      const run = log.scope.run ? undefined : { model: 'grad', inputs: [] };
      if (run) leaveLatest();
      latest ??= run;
      passes.push({ trace, run, leave: log.within(run ? { run, phase: 'forward' } : {}) });
    }
    // Inside `jit` or `vmap` an argument has no values.
    if (val instanceof jax.Array) (passes.at(-1)?.run?.inputs as unknown[] | undefined)?.push(val);
    recoverLater();
    return undefined;
  });

  // A forward pass ends by simplifying its program. Those that a `jit` simplifies on the way are muted.
  log.intercept(jax.Jaxpr.prototype, 'simplify', () => {
    const pass = log.muted ? undefined : passes.pop();
    pass?.leave();
    return pass && ((program, threw) => threw || watchBackward(program as Jaxpr, pass.run));
  });

  return () => {
    if (passes.length > 0) endThrownPasses(log.unrecorded(() => stackDepth(jax)) ?? Infinity);
  };
}
