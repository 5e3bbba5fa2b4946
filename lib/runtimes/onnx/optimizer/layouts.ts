// The optimizer keeps images in other layouts than NCHW.
import { type DenseTensor, sameShape } from '../../../native/comparison.js';
import { gather } from '../../../native/kernels.js';
import { DTYPES, sizeOf } from '../../../tensor/dtypes.js';

/** The channels in a block of NCHWc, which follows the processor's vectors. */
const BLOCKS = [16, 8, 4];

/** From [N, C / block, pixels, block], where C may be rounded up. */
function unblocked({ data, dtype }: DenseTensor, shape: readonly number[], block: number): DenseTensor {
  const [batch, channels] = shape;
  const blocks = Math.ceil(channels / block);
  const pixels = sizeOf(shape.slice(2));
  const imageBytes = channels * pixels * DTYPES[dtype].bytes;
  const bytes = new Uint8Array(batch * imageBytes);
  const image = { shape: [blocks, block, pixels], strides: [pixels * block, 1, block] };
  for (let n = 0; n < batch; n++) {
    const out = bytes.subarray(n * imageBytes, (n + 1) * imageBytes);
    gather(DTYPES[dtype], data, { ...image, offset: n * blocks * block * pixels }, out);
  }
  return { data: new DTYPES[dtype].array(bytes.buffer), dtype, shape };
}

/** A way in which the optimized graph may store a value. */
export interface StoredLayout {
  /** Gives the value as the written graph has it. */
  read(stored: DenseTensor): DenseTensor;
  /** The size of NCHWc's blocks of channels. */
  readonly block?: number;
}

export const AS_WRITTEN: StoredLayout = { read: (stored) => stored };

/**
 * Each layout in which a tensor of this shape would have the stored one. Nothing in the graph says which is right, so
 * the size of a block is `knownBlock` only once a value has agreed.
 */
export function* layoutGuesses(
  stored: readonly number[],
  shape: readonly number[],
  knownBlock?: number,
): Generator<StoredLayout> {
  const [batch, channels, ...extents] = shape;
  const isImage = shape.length >= 4 && sizeOf(shape) > 0;
  const blocks = (knownBlock ? [knownBlock] : BLOCKS).filter(
    (block) => isImage && sameShape(stored, [batch, Math.ceil(channels / block) * block, ...extents]),
  );
  for (const block of blocks) yield { read: (tensor) => unblocked(tensor, shape, block), block };
  if (knownBlock && blocks.length > 0) return;
  if (sameShape(stored, shape)) yield AS_WRITTEN;
  // Channels last is a single block.
  if (isImage && sameShape(stored, [batch, ...extents, channels]))
    yield { read: (tensor) => unblocked(tensor, shape, channels) };
}
