// Reads the error messages of ONNX Runtime.
import { messageOf } from '../errors.js';

/** It comes once for the node that failed, and once for each node around it. */
const BLAME = /Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message: /gs;
/** The C++ file, function and condition of a check that failed, where an explanation follows them. */
const FAILED_CHECK = /\S+\.(?:cc|h):\d+ .*? was false\. (?=\S)/;

/** The name of the outermost node that an error blames. */
export const blamedNode = (error: unknown): string | undefined => [...messageOf(error).matchAll(BLAME)][0]?.[2];

/** The kernel's own words. Those before them name the nodes around it, which a cut may lack. */
export const kernelMessage = (message: string): string => message.split('Status Message: ').at(-1)?.trim() || message;

/** The message without the boilerplate that buries its cause. `named` is a node that the reader was told of already. */
export function shortMessage(message: string, named?: string): string {
  const short = message.replace(BLAME, (_, op, name) => (name === named ? '' : `in ${name || 'a node'} (${op}): `));
  return short === message ? message : short.replace(FAILED_CHECK, '').trim() || message;
}
