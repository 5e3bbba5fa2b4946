import { createColors } from 'picocolors';
import { isTerminal, type StreamName } from './output.js';

export type Colors = ReturnType<typeof createColors>;

/** Colours that show only on a terminal, unless NO_COLOR or FORCE_COLOR says otherwise. */
export function colorsFor(stream: StreamName): Colors {
  const { NO_COLOR, FORCE_COLOR } = process.env;
  return createColors(!NO_COLOR && (FORCE_COLOR ? FORCE_COLOR !== '0' : isTerminal(stream)));
}
