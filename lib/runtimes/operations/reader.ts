// Reads a runtime's tensors, and tells whether they are finite.

import { hasKind, messageOf } from '../../errors.js';
import { allFinite, denseStats } from '../../native/kernels.js';
import { Unread } from '../../record/edges.js';
import type { NamedTensor, Step } from '../../record/recorder.js';
import { countOf } from '../../record/watch/fault.js';
import { bytesOf, DTYPES } from '../../tensor/dtypes.js';
import type { NonFinite, Stats } from '../../tensor/stats.js';
import type { DeviceTensor, TensorData } from '../../tensor/tensor.js';
import type { AdapterContext } from '../adapter.js';
import type { EagerTensor, OperandValues } from './operation.js';
import { NOT_ARRIVED, TensorSnapshot } from './snapshot.js';

export interface Runtime<Tensor> {
  readonly name: string;
  /** Gives a tensor's values, dense and with their dtype, or a read-back of them, or the reason why it is skipped. */
  read(tensor: Tensor): TensorData | DeviceTensor | string;
  /** What a tensor shares with its aliases, where the runtime makes some outside its operations. */
  storageOf?(tensor: Tensor): object;
  /**
   * Where an operation uses up its inputs: a second tensor on the same values, which outlasts it. Undefined for one that
   * is used up already. The `read` of such a runtime gives copies.
   */
  aliasOf?(tensor: Tensor): (Tensor & { dispose(): void }) | undefined;
  /** Whether an operation only gives a view of its one input. Reading a broadcast costs far more than making it. */
  isView?(op: string): boolean;
}

export type Copies = readonly (readonly [name: string, values: TensorData])[];

export const isFloat = (dtype = ''): boolean => dtype.startsWith('float') || dtype.startsWith('complex');

export function statsOf(values: OperandValues[1] | undefined): Stats | undefined {
  if (!values || values instanceof Unread || !values.dtype || !isFloat(values.dtype)) return undefined;
  return denseStats({ dtype: values.dtype, data: values.data });
}

/** The statistics of values that hold a NaN or an Inf. Undefined for any others. */
export function statsIfBad(values: OperandValues[1] | undefined): Stats | undefined {
  if (!values || values instanceof Unread || (values.dtype === 'float32' && allFinite(values.data))) return undefined;
  const stats = statsOf(values);
  return countOf('NaN', stats) + countOf('Inf', stats) > 0 ? stats : undefined;
}

export const holds = (kind: NonFinite, operands: readonly OperandValues[]): boolean =>
  operands.some(([, values]) => countOf(kind, statsIfBad(values)) > 0);

export const sizeInBytes = (operands: readonly OperandValues[]): number =>
  operands.reduce((sum, [, values]) => sum + (values instanceof Unread ? 0 : values.data.byteLength), 0);

export class TensorReader {
  /** Whether the runtime is inside an operation, or in other work of its own that is not recorded. */
  muted = false;
  /** From the first operation on a GPU, each is handled in its turn. One on the CPU may read what a GPU has made. */
  hasUsedGpu = false;
  /** The tensors that level `watch` has found finite, in a runtime that has views. */
  readonly finite = new WeakSet<object>();

  constructor(
    readonly runtime: Runtime<EagerTensor>,
    private readonly context: AdapterContext,
  ) {}

  keyOf(tensor: EagerTensor): object {
    return this.storageOf(tensor) ?? this.handleOf(tensor);
  }

  handleOf(tensor: EagerTensor): object {
    return tensor instanceof TensorSnapshot ? tensor.handle : tensor;
  }

  storageOf(tensor: EagerTensor): object | undefined {
    return tensor instanceof TensorSnapshot ? tensor.storage : this.runtime.storageOf?.(tensor);
  }

  /** The values, or why there are none. */
  tryRead(tensor: EagerTensor): TensorData | string {
    if (tensor instanceof TensorSnapshot) return tensor.values;
    const values = this.#read(tensor);
    return typeof values === 'object' && 'readBack' in values ? 'they were on a GPU that was not in use' : values;
  }

  /** Takes snapshots of tensors now, and gives them to `work` in its turn. Those that are not wanted have no values. */
  whenRead(
    step: Step,
    tensors: readonly EagerTensor[],
    work: (snapshots: TensorSnapshot[]) => void,
    isWanted = (_tensor: EagerTensor, _index: number) => true,
    name?: string,
  ): void {
    const snapshots = tensors.map((tensor) => new TensorSnapshot(tensor, this.storageOf(tensor)));
    const awaited: TensorSnapshot[] = [];
    const given: NamedTensor[] = [];
    for (const [i, tensor] of tensors.entries()) {
      const values = isWanted(tensor, i) ? this.#read(tensor) : NOT_ARRIVED;
      if (typeof values === 'string') snapshots[i].values = values;
      else given[awaited.push(snapshots[i]) - 1] = [this.runtime.name, values];
    }
    step.whenRead(
      given,
      (arrived) => {
        for (const [i, [, values]] of arrived.entries())
          if (!(values instanceof Unread)) awaited[i].values = values as TensorData;
        work(snapshots);
      },
      name,
    );
  }

  /** Gives `use` the values of those tensors that have any: now, or on a GPU in its turn. */
  withValues(step: Step, named: readonly [string, EagerTensor][], use: (values: Copies) => void): void {
    const read = (tensors: readonly EagerTensor[]) =>
      use(
        tensors.flatMap((tensor, i): Copies => {
          const values = this.tryRead(tensor);
          return typeof values === 'string' ? [] : [[named[i][0], values]];
        }),
      );
    const tensors = named.map(([, tensor]) => tensor);
    if (!this.hasUsedGpu) read(tensors);
    else if (step.canWait) this.whenRead(step, tensors, read);
  }

  #read(tensor: EagerTensor): TensorData | DeviceTensor | string {
    const { muted, runtime } = this;
    this.muted = true;
    try {
      return runtime.read(tensor);
    } catch (fault) {
      // A disposed input is the program's mistake, which the runtime is about to report.
      if (hasKind(fault, 'DISPOSED')) return 'they had been disposed';
      this.context.warn(`some ${runtime.name} tensors could not be read`, fault);
      return `${runtime.name} could not give their values: ${messageOf(fault)}`;
    } finally {
      this.muted = muted;
    }
  }

  /** Valid until the runtime is next called. A tensor that cannot be read is counted as skipped. */
  operand(name: string, tensor: EagerTensor, values: TensorData | string | undefined): OperandValues {
    const [handle, storage] = [this.handleOf(tensor), this.storageOf(tensor)];
    if (typeof values === 'string' && values !== NOT_ARRIVED) this.context.collector().skip(values);
    if (typeof values !== 'object') return [name, new Unread(handle, storage)];
    const { data, shape, dtype, identity } = values;
    return [name, { data, shape, dtype, identity, handle, storage }];
  }

  /** Values that stay as they are, whatever the program does next. Undefined if there are none. */
  copy(values: TensorData | string): TensorData | undefined {
    if (typeof values === 'string') return undefined;
    if (this.runtime.aliasOf || !values.dtype) return values;
    const data = new DTYPES[values.dtype].array(bytesOf(values.data).slice().buffer);
    return { ...values, data, shape: values.shape && [...values.shape] };
  }
}
