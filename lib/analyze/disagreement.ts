import { plural } from '../format.js';
import type { Disagreement, Fusion } from '../replayed.js';

const MOST_NAMES = 3;

const REASONS = {
  random: 'the graph draws random numbers',
  feed: 'the program changed a feed without awaiting the run',
  optimizer: 'the optimizer changed the graph',
  unknown: 'the dump cannot tell why',
} as const;

function changeTo({ name, op, replaces }: Fusion): string {
  const others = replaces.filter((other) => other !== name);
  if (others.length === 0) return `${name} (${op})`;
  const more = others.length > MOST_NAMES ? ` and ${others.length - MOST_NAMES} more` : '';
  return `${name} (${op}), which took in ${others.slice(-MOST_NAMES).join(', ')}${more},`;
}

/** Why a replay did not give what the program got. `where` is such as " at step 3". */
export function disagreementSentence({ outputs, count, cause, fusion }: Disagreement, where: string): string {
  const subject = count === 1 && outputs.length === 1 ? outputs[0] : plural(count, 'output');
  if (fusion) return `The optimizer's change to ${changeTo(fusion)} alters ${subject}${where}`;
  if (cause === 'float16') return `A float16 device would give other values of ${subject}${where}`;
  return `The replay does not give the program's ${subject}${where}: ${REASONS[cause]}`;
}
