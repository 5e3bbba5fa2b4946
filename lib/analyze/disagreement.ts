import { plural } from '../format.js';
import type { Disagreement } from '../replayed.js';

/** Why a replay did not give what the program got. `where` is such as " at step 3". */
export function disagreementSentence({ outputs, count, cause, fusion }: Disagreement, where: string): string {
  const subject = count === 1 && outputs.length === 1 ? outputs[0] : plural(count, 'output');
  if (fusion) return `The optimizer's change to ${fusion.name} (${fusion.op}) alters ${subject}${where}`;
  if (cause === 'float16') return `A float16 device would give other values of ${subject}${where}`;
  const reason = cause === 'random' ? 'the graph draws random numbers' : 'the dump cannot tell why';
  return `The replay does not give the program's ${subject}${where}: ${reason}`;
}
