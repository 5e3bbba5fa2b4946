// The programs that jax-js compiles and differentiates.
import type { Dtype } from '../../tensor/dtypes.js';

export interface Params {
  readonly name?: string;
  readonly numConsts?: number;
  readonly jaxpr?: Jaxpr;
}

/** A variable, or with a `value` a constant. */
export interface Atom {
  readonly aval: { readonly shape: number[]; readonly dtype: Dtype; readonly weakType: boolean };
  readonly value?: number;
}

export interface Equation {
  readonly primitive: string;
  readonly inputs: readonly Atom[];
  readonly params: Params;
  readonly outBinders: readonly Atom[];
}

export interface Jaxpr {
  readonly inBinders: readonly Atom[];
  readonly eqns: readonly Equation[];
  readonly outs: readonly Atom[];
}

/** What the transformations append to the name of a compiled function. */
const TRANSFORMED = /_(vmap|jvp)(_(vmap|jvp|peval|resid|t))*$/;

/** A primitive's own name, and for `jit` that of its function. */
export const nameOf = (op: string, { name = 'closure' }: Params): string =>
  op === 'jit' ? name.replace(TRANSFORMED, '') : op;

export function hasConstant({ eqns }: Jaxpr, constant: number): boolean {
  return eqns.some(
    ({ inputs, params }) =>
      inputs.some(({ value }) => value === constant) || (params.jaxpr && hasConstant(params.jaxpr, constant)),
  );
}
