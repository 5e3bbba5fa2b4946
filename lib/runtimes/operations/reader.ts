// Reads a runtime's tensors, and tells whether they are finite.
import { hasKind, messageOf } from '../../errors.js';
import { allFinite, statistics } from '../../native/kernels.js';
import { Unread } from '../../record/edges.js';
import { bytesOf, DTYPES } from '../../tensor/dtypes.js';
import { decodeStats, type Stats } from '../../tensor/stats.js';
import type { TensorData } from '../../tensor/tensor.js';
import type { AdapterContext } from '../adapter.js';
import type { Operand } from './operation.js';

export interface Runtime<Tensor> {
  readonly name: string;
  /** Gives a tensor's values, dense and with their dtype, or the reason why it is skipped. */
  read(tensor: Tensor): TensorData | string;
  /** What a tensor shares with its aliases, where the runtime makes some outside its operations. */
  storageOf?(tensor: Tensor): object;
  /** An operation uses up its inputs. So they are read before it, and `read` gives copies. */
  readonly consumesInputs?: boolean;
}

export type Kind = 'NaN' | 'Inf';

export const isFloat = (dtype = ''): boolean => dtype.startsWith('float') || dtype.startsWith('complex');

export const countOf = (kind: Kind, stats: Stats | undefined): number =>
  stats ? (kind === 'NaN' ? stats.nan : stats.posInf + stats.negInf) : 0;

export function statsOf(values: Operand[1] | undefined): Stats | undefined {
  if (!values || values instanceof Unread || !values.dtype || !isFloat(values.dtype)) return undefined;
  return decodeStats(statistics(DTYPES[values.dtype], values.data));
}

/** The statistics of values that hold a NaN or an Inf. Undefined for any others. */
export function statsIfBad(values: Operand[1] | undefined): Stats | undefined {
  if (!values || values instanceof Unread || (values.dtype === 'float32' && allFinite(values.data))) return undefined;
  const stats = statsOf(values);
  return countOf('NaN', stats) + countOf('Inf', stats) > 0 ? stats : undefined;
}

export const sizeInBytes = (operands: readonly Operand[]): number =>
  operands.reduce((sum, [, values]) => sum + (values instanceof Unread ? 0 : values.data.byteLength), 0);

export class Reader<Tensor extends object> {
  /** Whether the runtime is inside an operation, or in other work of its own that is not recorded. */
  muted = false;

  constructor(
    readonly runtime: Runtime<Tensor>,
    private readonly context: AdapterContext,
  ) {}

  keyOf(tensor: Tensor): object {
    return this.runtime.storageOf?.(tensor) ?? tensor;
  }

  /** The values, or why there are none. */
  tryRead(tensor: Tensor): TensorData | string {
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
  operand(name: string, handle: Tensor, values: TensorData | string | undefined): Operand {
    const storage = this.runtime.storageOf?.(handle);
    if (typeof values === 'string') this.context.collector().skip(values);
    if (typeof values !== 'object') return [name, new Unread(handle, storage)];
    const { data, shape, dtype, identity } = values;
    return [name, { data, shape, dtype, identity, handle, storage }];
  }

  /** Values that stay as they are, whatever the program does next. Undefined if there are none. */
  copy(values: TensorData | string): TensorData | undefined {
    if (typeof values === 'string') return undefined;
    if (this.runtime.consumesInputs || !values.dtype) return values;
    const data = new DTYPES[values.dtype].array(bytesOf(values.data).slice().buffer);
    return { ...values, data, shape: values.shape && [...values.shape] };
  }
}
