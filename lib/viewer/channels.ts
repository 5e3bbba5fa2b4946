import { errorByChannel } from '../analyze/diff/explain/values.js';
import { channelAxis } from '../analyze/diff/ops.js';
import type { DumpTensor } from '../read/dump.js';
import type { ChannelErrors } from './protocol.js';

const MOST_BARS = 192;

/** Null if the pair has no channels, or no finite error. */
export function channelErrors(a: DumpTensor, b: DumpTensor, op: string | null): ChannelErrors | null {
  const axis = channelAxis(a, op);
  if (a.shape.length < 2 || a.shape[axis] < 2) return null;
  const { shares, values } = errorByChannel(a, b, axis);
  if (!shares.some((share) => share > 0)) return null;
  const width = Math.ceil(shares.length / MOST_BARS);
  const bars = Array.from({ length: Math.ceil(shares.length / width) }, (_, i) => {
    const part = shares.subarray(i * width, (i + 1) * width);
    const share = part.reduce((most, own) => Math.max(most, own));
    return { index: i * width + part.indexOf(share), share };
  });
  return { axis, count: shares.length, width, bars, values };
}
