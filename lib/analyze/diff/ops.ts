// What the name of an operation says about its part in an error.
import type { DumpTensor } from '../../read/dump.js';
import type { Operation } from '../dataflow.js';

/** These only move values about, or work out shapes. */
const COPIES =
  /^(Reshape|Flatten|Squeeze|Unsqueeze|ExpandDims|Transpose|Expand|Tile|Slice|StridedSlice|SplitV?|Concat|Identity|Dropout|Cast|CastLike|Shape|Size|Constant|ConstantOfShape|If)$/;
/** Converting a model adds or removes these, and they change no more than a dtype. */
const CASTS = /^(Cast|CastLike|Identity|Dropout)$/;
const QUANTIZED = /[Qq]uant|^QLinear|Integer|^Q(Gemm|Attention|MoE)$|^MatMul(NBits|Bnb4)$/;
/** Each of these does the work of several nodes that an exporter writes. */
const FUSED = /Fused|Gelu|Attention|Normalization$|^(Gemm|Conv|RotaryEmbedding|BiasSoftmax|HardSwish)$/;
const WEIGHTED = /MatMul|Gemm|Conv|Attention|LSTM|GRU|Einsum/;

export const opOf = (operation: Operation | null): string | null => operation?.begin.details.op ?? null;
export const moduleOf = (operation: Operation | null): string | null => operation?.begin.details.module ?? null;

export const isCopy = (op: string | null): boolean => COPIES.test(op ?? '');
export const isCast = (op: string | null): boolean => CASTS.test(op ?? '');
export const isQuantized = (op: string | null): boolean => QUANTIZED.test(op ?? '');
/** Whether it only turns values into whole numbers, or back. */
export const isQuantizer = (op: string | null): boolean => /^(Dynamic|De)?QuantizeLinear$/i.test(op ?? '');
export const isFused = (op: string | null): boolean => FUSED.test(op ?? '');
/** Whether it is what a user means by a layer, beside the nodes that scale its result or add its bias. */
export const isWeighted = (op: string | null): boolean => WEIGHTED.test(op ?? '');

/** An exporter computes shapes in a few whole numbers at a time. */
export const isBookkeeping = ({ replayed, dtype, shape, size }: DumpTensor, op: string | null): boolean =>
  op === 'Constant' ||
  (replayed && /^(int64|bool)$/.test(dtype) && shape.length < 2 && size <= 8 && !op?.startsWith('Arg'));

/** Convolutions have their channels after the batch, and everything else has them last. */
export const channelAxis = ({ shape }: DumpTensor, op: string | null): number =>
  shape.length > 2 && /Conv|Pool|BatchNorm/.test(op ?? '') ? 1 : shape.length - 1;
