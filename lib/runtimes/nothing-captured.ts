import { ADAPTERS } from './adapters.js';

/** Says why a run recorded no tensor, from the reasons in its dump and the adapters that were attached. */
export function nothingCaptured(reasons: readonly string[], attached: readonly string[] = []): string {
  if (reasons.length > 0) return `nothing was captured: ${reasons.join('; ')}`;
  if (attached.length > 0) return `nothing was captured: the program loaded ${attached.join(' and ')}, but ran nothing`;
  const runtimes = ADAPTERS.map((entry) => entry.packages[0]).join(', ');
  return `nothing was captured: the program ran nothing on a supported runtime (${runtimes}). A bundled one needs attach(), and a collector that the program makes itself keeps its own dump`;
}
