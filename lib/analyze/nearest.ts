import { distance } from 'fastest-levenshtein';

/** Distances take time by the product of the lengths, and the end of a long name is what tells it from others. */
const COMPARED_CHARACTERS = 128;

const comparable = (name: string): string => name.slice(-COMPARED_CHARACTERS).toLowerCase();

/** The distinct names that are most like the wanted one, best first. Those that contain it come before the others. */
export function nearestNames(wanted: string, names: Iterable<string>, limit = 5): string[] {
  const target = comparable(wanted);
  const best: { name: string; cost: number }[] = [];
  for (const name of names) {
    if (best.some((entry) => entry.name === name)) continue;
    const candidate = comparable(name);
    const cost = candidate.includes(target) ? 1 - target.length / (candidate.length + 1) : distance(target, candidate);
    if (best.length === limit && cost >= best[limit - 1].cost) continue;
    best.push({ name, cost });
    best.sort((a, b) => a.cost - b.cost).splice(limit);
  }
  return best.map((entry) => entry.name);
}
