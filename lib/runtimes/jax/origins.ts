// Remembers which operation of the user's each equation comes from, through all of jax-js's transformations. They make
// new equations, but hand on each one's object of parameters, and so that is the key.
import type { SourceLine } from '../../native/format.js';
import { CallSite, type Locatable } from '../../record/call-site.js';
import { watchField } from '../intercept.js';
import { NO_SITE, type OperationLog, type OperationScope } from '../operations.js';
import { type Jaxpr, nameOf, type Params } from './jaxpr.js';

export interface EquationSource {
  /** A primitive, or the name of a compiled function. */
  readonly op: string;
  readonly site?: Locatable;
  /** Whether what runs now is its rule for derivatives, or its part of the backward pass. */
  readonly role?: 'derivative' | 'backward';
}

/** The prototypes of jax-js's traces, and of its base class of tracers and its class of closed programs. */
export type Traces = Record<'jvp' | 'batch' | 'linear' | 'tracer' | 'closed', object>;

interface Tracer {
  /** Only the trace that compiles a function has a builder. */
  readonly _trace: { readonly builder?: Jaxpr };
}

type PrimitiveCall = [op: string, inputs: unknown, params: Params];

/** What an operation is called in the dump: a gradient after its forward operation. */
export function namesOf(
  op: string,
  params: Params,
  origin: EquationSource | undefined,
  prefix: string,
): Partial<OperationScope> {
  const own = nameOf(op, params);
  const part = op === 'jit' ? `${own}/` : '';
  if (!origin?.role || (origin.role === 'derivative' && origin.op === own)) {
    return { task: prefix + own, prefix: prefix + part };
  }
  return { task: prefix + origin.op, prefix: `${prefix}${origin.op}/grad/${origin.op === own ? '' : part}` };
}

const fixedAt = (source: SourceLine): Locatable => ({ source: () => source });

export class EquationSources {
  /** Of the operation that a trace is transforming, or that the backward pass has come to. */
  current: EquationSource | undefined;
  readonly #known = new WeakMap<Params, EquationSource>();
  /** The equation that each open backward pass has come to. */
  readonly #backward: { origin?: EquationSource; readonly outer: EquationSource | undefined }[] = [];

  constructor(private readonly log: OperationLog) {}

  of(params: Params): EquationSource | undefined {
    return this.#known.get(params);
  }

  /** For a primitive that is about to run or be transformed. */
  at(op: string, params: Params): EquationSource | undefined {
    // The equations of a compiled function have just been transposed, and this is the call of the result.
    if (op === 'jit' && params.name?.endsWith('_t') && !this.of(params)) this.current = this.#backward.at(-1)?.origin;
    return this.current?.role === 'backward' ? this.current : (this.of(params) ?? this.current);
  }

  watch(traces: Traces): void {
    const { log } = this;
    for (const trace of [traces.jvp, traces.batch]) {
      log.intercept<unknown, PrimitiveCall>(trace, 'processPrimitive', (_, [op, , params]) => {
        const origin = this.at(op, params) ?? { op: nameOf(op, params), site: log.idle ? undefined : new CallSite() };
        const outer = this.current;
        this.current = trace === traces.jvp && !origin.role ? { ...origin, role: 'derivative' } : origin;
        return () => {
          this.current = outer;
        };
      });
    }
    log.intercept<unknown, PrimitiveCall>(traces.linear, 'processPrimitive', (_, [op, , params]) => {
      const origin = this.at(op, params);
      return (outputs, threw) => {
        for (const { recipe } of threw || !origin ? [] : (outputs as { recipe?: { params?: Params } }[])) {
          if (recipe?.params && !this.of(recipe.params)) this.#known.set(recipe.params, origin as EquationSource);
        }
      };
    });
    // It is called on each output of a primitive, and so just after an equation has been added.
    log.intercept<Tracer>(traces.tracer, 'fullLower', ({ _trace }) => {
      const equation = _trace.builder?.eqns.at(-1);
      if (!equation || this.of(equation.params)) return undefined;
      const { primitive, params } = equation;
      this.#known.set(params, this.at(primitive, params) ?? { op: nameOf(primitive, params), site: new CallSite() });
      return undefined;
    });
    // The last act of a compilation. Its program is simplified here, which `watchGradients` must not take for a pass's end.
    log.intercept<{ jaxpr: Jaxpr }>(traces.closed, 'mapJaxpr', ({ jaxpr }) => {
      this.#detach(jaxpr);
      return log.mute();
    });
  }

  /**
   * A compiled function is cached. So its equations get a line in place of a stack, which would keep arrays alive. And
   * they take nothing from the call that compiles it, as the next call of a library's function comes from elsewhere.
   */
  #detach({ eqns }: Jaxpr): void {
    let caller: SourceLine | undefined;
    for (const { primitive, params } of eqns) {
      const origin = this.of(params);
      if (origin === this.current) this.#known.set(params, { op: nameOf(primitive, params), site: NO_SITE });
      else if (origin?.site instanceof CallSite) {
        caller ??= new CallSite().source();
        const source = origin.site.source();
        const isOwn = source && (source.file !== caller?.file || source.line !== caller.line);
        this.#known.set(params, { ...origin, site: isOwn ? fixedAt(source) : NO_SITE });
      }
    }
  }

  /** The backward pass reads the parameters of each equation just before it transposes that. */
  watchEquations({ eqns }: Jaxpr, isOutermost = true): void {
    for (const equation of eqns) {
      const { params } = equation;
      if (params.jaxpr) this.watchEquations(params.jaxpr, false);
      watchField(equation, 'params', () => {
        const pass = this.#backward.at(-1);
        if (!pass) return;
        const { op = equation.primitive, site = NO_SITE } = this.of(params) ?? {};
        this.current = { op, site, role: 'backward' };
        if (isOutermost) pass.origin = this.current;
      });
    }
  }

  /** Returns what ends the pass. */
  beginBackward(): () => void {
    this.#backward.push({ outer: this.current });
    return () => {
      this.current = this.#backward.pop()?.outer;
    };
  }

  /** After a pass has thrown. */
  reset(): void {
    this.current = undefined;
    this.#backward.length = 0;
  }
}
