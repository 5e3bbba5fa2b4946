import { createHash } from 'node:crypto';

/** Thrown when a model has no place for a fault. */
export class NoSite extends Error {}

/** Draws that depend only on a label, so that a case is the same whichever others run. */
export class Random {
  private draws = 0;

  constructor(private readonly label: string) {}

  below(count: number): number {
    return (
      createHash('sha256')
        .update(`${this.label} ${this.draws++}`)
        .digest()
        .readUInt32LE() % count
    );
  }

  pick<Item>(items: readonly Item[]): Item {
    if (items.length === 0) throw new NoSite();
    return items[this.below(items.length)];
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const rest = [...items];
    return items.map(() => rest.splice(this.below(rest.length), 1)[0]);
  }
}
