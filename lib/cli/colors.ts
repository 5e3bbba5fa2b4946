import type picocolors from 'picocolors';
import { isTerminal, type StreamName } from './output.js';

export type Colors = ReturnType<typeof picocolors.createColors>;

// Merely loading picocolors sets up process.stdout, which takes milliseconds.
const PLAIN = new Proxy({}, { get: (_, key) => key !== 'isColorSupported' && String }) as Colors;

/** Colours that show only on a terminal, unless NO_COLOR or FORCE_COLOR says otherwise. */
export function colorsFor(stream: StreamName): Colors {
  const { NO_COLOR, FORCE_COLOR } = process.env;
  const enabled = !NO_COLOR && (FORCE_COLOR ? FORCE_COLOR !== '0' : isTerminal(stream));
  return enabled ? (require('picocolors') as typeof picocolors).createColors(true) : PLAIN;
}
