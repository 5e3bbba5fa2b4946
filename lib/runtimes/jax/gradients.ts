// Finds the two passes of `grad` and `vjp`. An ES module's exports cannot be wrapped, so they are seen from inside:
// the forward pass builds a linear program, and the backward pass walks it in reverse.
import type { JaxArray } from '../../tensor/jax-values.js';
import { watchField } from '../intercept.js';
import { endRun, type OperationLog, type Run } from '../operations.js';

interface Trace {
  /** Its place on the stack of traces. Disposing pops that stack. */
  readonly main: Disposable & { readonly level: number };
}

interface Traced {
  readonly _trace: Trace;
  readonly tangent: Traced;
  dispose(): void;
}

export interface GradPackage {
  readonly numpy: { zeros(shape: number[]): Traced };
  readonly Jaxpr: { readonly prototype: object };
  readonly ClosedJaxpr: { readonly prototype: object };
  grad(f: (x: Traced) => Traced): (x: Traced) => Traced;
}

interface ForwardPass {
  readonly trace: object;
  /** Unless the pass is part of another's step. */
  readonly run?: Run;
  leave(): void;
}

/** The trace that builds the linear program, which only a differentiated function gets to see. */
function linearizer(jax: GradPackage): Trace {
  const zero = jax.numpy.zeros([]);
  let trace: Trace | undefined;
  try {
    jax.grad((x) => {
      trace = x.tangent._trace;
      throw new Error('stopped before the program is built, whose variables would take numbers from a shared count');
    })(zero);
  } catch (error) {
    if (!trace) throw error;
  }
  return trace as Trace;
}

function linearizers(jax: GradPackage): object {
  const [first, second] = [linearizer(jax), linearizer(jax)];
  // jax-js leaves each of these traces on its stack, and its errors tell how deep that is.
  if (second.main.level > first.main.level) for (const { main } of [second, first]) main[Symbol.dispose]();
  return Object.getPrototypeOf(first);
}

export function watchGradients(jax: GradPackage, log: OperationLog<JaxArray>): void {
  const passes: ForwardPass[] = [];
  let recoveryDue = false;

  /** Nothing announces that a pass has thrown. But passes are synchronous, so none is left when the stack is empty. */
  function recoverLater(): void {
    if (recoveryDue) return;
    recoveryDue = true;
    // Not queueMicrotask, which a test's fake timers would count.
    void Promise.resolve().then(() => {
      recoveryDue = false;
      passes.length = 0;
      log.scope = { prefix: '' };
    });
  }

  /** The backward pass reads the outputs, then each equation, and last the inputs. */
  function watchBackward(program: object, run: Run | undefined): void {
    let previous = '';
    let leave: (() => void) | undefined;
    for (const field of ['inBinders', 'outs', 'eqns']) {
      watchField(program, field, () => {
        if (field === 'eqns' && previous === 'outs') {
          const { prefix } = log.scope;
          leave = log.within({ run: log.scope.run ?? run, prefix: `${prefix}grad/`, phase: 'backward' });
          recoverLater();
        } else if (field !== 'eqns' && leave) {
          leave();
          leave = undefined;
          if (run) endRun(run);
        }
        previous = field;
      });
    }
  }

  log.intercept<object>(linearizers(jax), 'newArg', (trace) => {
    if (passes.at(-1)?.trace === trace) return undefined;
    const run = log.scope.run ? undefined : { model: 'grad' };
    passes.push({ trace, run, leave: log.within(run ? { run, phase: 'forward' } : {}) });
    recoverLater();
    return undefined;
  });

  // A forward pass ends by simplifying its program. Others are simplified on the way, to trace or run a `jit`.
  log.intercept(jax.ClosedJaxpr.prototype, 'mapJaxpr', () => log.mute());
  log.intercept(jax.Jaxpr.prototype, 'simplify', () => {
    const pass = log.muted ? undefined : passes.pop();
    pass?.leave();
    return pass && ((program, threw) => threw || watchBackward(program as object, pass.run));
  });
}
