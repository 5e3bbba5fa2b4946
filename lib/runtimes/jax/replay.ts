// Runs a compiled function again, one operation at a time and on copies of its inputs, to find where it went wrong.

import { Unread } from '../../record/edges.js';
import { countOf } from '../../record/watch/fault.js';
import { jaxTensors } from '../../tensor/jax.js';
import type { JaxArray } from '../../tensor/jax-values.js';
import type { NonFinite } from '../../tensor/stats.js';
import type { TensorData } from '../../tensor/tensor.js';
import { type Compiled, type Finished, type OperandValues, outputName } from '../operations/operation.js';
import { sizeInBytes, statsIfBad } from '../operations/reader.js';
import { NO_SITE } from '../operations.js';
import { type Atom, type Equation, type Jaxpr, nameOf } from './jaxpr.js';
import { type EquationSources, namesOf } from './origins.js';

/** The operations after these many bytes are still run, but not kept. */
const MAX_KEPT_BYTES = 2 ** 27;

export interface Interpreter {
  array(values: unknown, options: object): JaxArray;
  /** Consumes the inputs. */
  run(equation: Equation, inputs: JaxArray[]): JaxArray[];
  isLibrary(name: string): boolean;
  readonly origins: EquationSources;
}

interface CompiledCall {
  readonly jaxpr: Jaxpr;
  readonly device: string;
  /** What the names of its parts start with. */
  readonly prefix: string;
  readonly phase: Finished['options']['phase'];
}

type Replayed = Parameters<Compiled['replay']>[0];

class Replay {
  /** From the first operation whose result is not finite. */
  readonly parts: Finished[] = [];
  /** The name of the output in which a value's fault began. */
  readonly bornIn = new WeakMap<TensorData, string>();
  #bytes = 0;

  constructor(
    private readonly jax: Interpreter,
    private readonly device: string,
    private readonly kind: NonFinite,
    private readonly phase: Finished['options']['phase'],
  ) {}

  /** `site` stands in for equations that have no line of their own. */
  evaluate(jaxpr: Jaxpr, inputs: readonly TensorData[], prefix: string, site: Finished['site']): TensorData[] {
    const values = new Map(jaxpr.inBinders.map((binder, i) => [binder, inputs[i]]));
    const read = (atom: Atom) => values.get(atom) ?? this.#constant(atom);
    const lastUse = new Map(jaxpr.eqns.flatMap((equation) => equation.inputs.map((atom) => [atom, equation] as const)));
    for (const atom of jaxpr.outs) lastUse.delete(atom);
    for (const equation of jaxpr.eqns) {
      const outputs = this.#step(equation, equation.inputs.map(read), prefix, site);
      for (const atom of equation.inputs) if (lastUse.get(atom) === equation) values.delete(atom);
      for (const [i, binder] of equation.outBinders.entries()) values.set(binder, outputs[i]);
    }
    return jaxpr.outs.map(read);
  }

  #step(equation: Equation, given: TensorData[], outerPrefix: string, outerSite: Finished['site']): TensorData[] {
    const { primitive: op, params } = equation;
    const origin = this.jax.origins.of(params);
    const { task = op, prefix = '' } = namesOf(op, params, origin, outerPrefix);
    const site = origin?.site && origin.site !== NO_SITE ? origin.site : outerSite;
    if (params.jaxpr && !this.jax.isLibrary(nameOf(op, params)))
      return this.evaluate(params.jaxpr, given, prefix, site);

    const made = this.#compute(equation, given);
    const inputs = given.map((values, i): OperandValues => [`${prefix}${op}:${i}`, values]);
    const outputs = made.map((values, i): OperandValues => [outputName(prefix + op, i, made.length), values]);
    const inherited = given.map((values) => this.bornIn.get(values)).find(Boolean);
    const stats = made.map(statsIfBad);
    for (const [i, values] of made.entries()) {
      if (countOf(this.kind, stats[i]) > 0) this.bornIn.set(values, inherited ?? outputs[i][0]);
    }
    const isBad = stats.some(Boolean);
    if ((isBad || this.parts.length > 0) && this.#bytes < MAX_KEPT_BYTES) {
      const scalars = params.jaxpr || Object.keys(params).length === 0 ? undefined : { ...params };
      const options = { op, scalars, phase: origin?.role === 'backward' ? 'backward' : this.phase } as const;
      this.parts.push({ task, options, inputs, outputs, site: isBad ? site : undefined });
      this.#bytes += sizeInBytes(outputs);
    }
    return made;
  }

  #compute(equation: Equation, given: TensorData[]): TensorData[] {
    const { jax, device, kind, phase } = this;
    const { jaxpr } = equation.params;
    // To compile one `jit` inside another, jax-js makes variables, whose numbers the program can see.
    if (jaxpr?.eqns.some(({ params }) => params.jaxpr)) {
      return new Replay(jax, device, kind, phase).evaluate(jaxpr, given, '', NO_SITE);
    }
    const arrays = given.map((values, i) => this.#arrayOf(values, equation.inputs[i]));
    return this.#take(jax.run(equation, arrays));
  }

  #constant({ value, aval: { dtype } }: Atom): TensorData {
    return this.#take([this.jax.array(value, { dtype, device: this.device })])[0];
  }

  #arrayOf({ data, shape, dtype }: TensorData, { aval }: Atom): JaxArray {
    const { device } = this;
    // Only a plain number gives an array whose dtype yields to that of the other operand.
    if (aval.weakType && dtype === 'float32' && shape?.length === 0)
      return this.jax.array((data as Float32Array)[0], { device });
    const stored = dtype === 'bool' ? Int32Array.from(data as Uint8Array) : data;
    return this.jax.array(stored, { shape, dtype, device });
  }

  /** The values of arrays, which are then disposed of. Each is its own handle, which links the tasks that share it. */
  #take(arrays: JaxArray[]): TensorData[] {
    try {
      return arrays.map((array) => ({ ...jaxTensors.read(array), handle: {} }));
    } finally {
      for (const array of arrays) array.dispose();
    }
  }
}

/**
 * The compiled code rounds differently from its parts. So the parts count only if every output has as many NaNs and
 * infinities as the program got.
 */
export function replayJaxpr(
  jax: Interpreter,
  { jaxpr, device, prefix, phase }: CompiledCall,
  { inputs, outputs, site }: Replayed,
): ReturnType<Compiled['replay']> {
  if (inputs.some(([, values]) => values instanceof Unread)) return undefined;
  const expected = outputs.map(([, values]) => statsIfBad(values));
  const kind = expected.some((stats) => countOf('NaN', stats) > 0) ? 'NaN' : 'Inf';
  const replay = new Replay(jax, device, kind, phase);
  const given = inputs.map(([, values]) => values as TensorData);
  const results = replay.evaluate(jaxpr, given, prefix, site);
  const agrees = results.every((values, i) => {
    const stats = statsIfBad(values);
    const isSame = (it: NonFinite) => countOf(it, stats) === countOf(it, expected[i]);
    return outputs[i][1] instanceof Unread || (isSame('NaN') && isSame('Inf'));
  });
  const origin = results.map((values) => replay.bornIn.get(values)).find(Boolean);
  return agrees && origin ? { parts: replay.parts, origin } : undefined;
}
