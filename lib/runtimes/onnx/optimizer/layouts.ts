// The optimizer keeps images in other layouts than NCHW.
import { type DenseTensor, sameShape } from '../../../native/comparison.js';
import { gather } from '../../../native/kernels.js';
import { DTYPES, sizeOf } from '../../../tensor/dtypes.js';

/** The channels in a block of NCHWc, which follows the processor's vectors. */
const BLOCKS = [16, 8, 4];

/** From [N, C / block, pixels, block], where C may be rounded up. */
function unblocked({ data, dtype, shape: stored }: DenseTensor, shape: readonly number[], block: number): DenseTensor {
  const [batch, channels] = shape;
  const pixels = sizeOf(shape.slice(2));
  const imageBytes = channels * pixels * DTYPES[dtype].bytes;
  const bytes = new Uint8Array(batch * imageBytes);
  const image = { shape: [stored[1] / block, block, pixels], strides: [pixels * block, 1, block] };
  for (let n = 0; n < batch; n++) {
    const out = bytes.subarray(n * imageBytes, (n + 1) * imageBytes);
    gather(DTYPES[dtype], data, { ...image, offset: n * stored[1] * pixels }, out);
  }
  return { data: new DTYPES[dtype].array(bytes.buffer), dtype, shape };
}

/** A value as it is if it was stored in one of the layouts. `block` is the size of that layout's blocks of channels. */
export interface LayoutGuess {
  readonly tensor: DenseTensor;
  readonly block?: number;
}

/**
 * Each way to read a renamed value as a tensor of this shape. Nothing in the graph says which is right, so the size of
 * a block is `knownBlock` only once a value has agreed.
 */
export function* layoutGuesses(
  tensor: DenseTensor,
  shape: readonly number[],
  knownBlock?: number,
): Generator<LayoutGuess> {
  const stored = tensor.shape;
  const [batch, channels, ...extents] = shape;
  const isImage = shape.length >= 4 && sizeOf(shape) > 0;
  const blocks = (knownBlock ? [knownBlock] : BLOCKS).filter(
    (block) => isImage && sameShape(stored, [batch, Math.ceil(channels / block) * block, ...extents]),
  );
  for (const block of blocks) yield { tensor: unblocked(tensor, shape, block), block };
  if (knownBlock && blocks.length > 0) return;
  if (sameShape(stored, shape)) yield { tensor };
  // Channels last is a single block.
  if (isImage && sameShape(stored, [batch, ...extents, channels]))
    yield { tensor: unblocked({ ...tensor, shape }, shape, channels) };
}
