// Finds the classes of jax-js's traces, which it does not export, by running each transformation once.
import type { Traces } from './origins.js';

export interface Trace {
  /** Its place on the stack of traces. Disposing pops that stack. */
  readonly main: Disposable & { readonly level: number };
}

interface Traced {
  readonly _trace: Trace;
  readonly tangent: Traced;
  dispose(): void;
}

type Transformation = (f: (x: Traced) => Traced) => (x: Traced) => unknown;

export interface TracePackage {
  readonly numpy: { zeros(shape: number[]): Traced };
  readonly Array: abstract new () => object;
  readonly Jaxpr: { readonly prototype: object };
  readonly ClosedJaxpr: { readonly prototype: object };
  grad: Transformation;
  vmap: Transformation;
  jvp(f: (x: Traced) => Traced, primals: Traced[], tangents: Traced[]): Traced[];
}

/** What a transformed function gets in place of its argument. */
function tracerOf(jax: TracePackage, transformation: Transformation): Traced {
  let tracer: Traced | undefined;
  try {
    transformation((x) => {
      tracer = x;
      throw new Error('stopped before a program is built, whose variables would take numbers from a shared count');
    })(jax.numpy.zeros([1]));
  } catch (error) {
    if (!tracer) throw error;
  }
  return tracer as Traced;
}

/** How many traces are on jax-js's stack. A transformation that computes nothing is begun, to see where its trace goes. */
export function stackDepth(jax: TracePackage): number {
  let depth = 0;
  const identity = (x: Traced): Traced => {
    depth = x._trace.main.level;
    return x;
  };
  for (const array of jax.jvp(identity, [jax.numpy.zeros([])], [jax.numpy.zeros([])])) array.dispose();
  return depth;
}

export function findTraces(jax: TracePackage): Traces {
  const differentiated = [tracerOf(jax, jax.grad), tracerOf(jax, jax.grad)];
  const [first, second] = differentiated.map(({ tangent }) => tangent._trace);
  // jax-js leaves each of these traces on its stack, and its errors tell how deep that is.
  if (second.main.level > first.main.level) for (const { main } of [second, first]) main[Symbol.dispose]();
  const classOf = ({ _trace }: Traced): object => Object.getPrototypeOf(_trace);
  return {
    jvp: classOf(differentiated[0]),
    linear: classOf(differentiated[0].tangent),
    batch: classOf(tracerOf(jax, jax.vmap)),
    tracer: Object.getPrototypeOf(jax.Array.prototype),
    closed: jax.ClosedJaxpr.prototype,
  };
}
