import type { StreamInfo, TaskBegin, TaskDetails } from '../dump.js';
import { AT, type Heads, LABEL } from './frames.js';

/** A view on a TaskBegin frame's head. */
export class StoredTask implements TaskBegin {
  readonly kind = 'begin';
  readonly id: number;
  readonly #heads: Heads;
  readonly #at: number;

  constructor(
    readonly stream: StreamInfo,
    heads: Heads,
    at: number,
  ) {
    this.id = heads.u64(at + AT.value);
    this.#heads = heads;
    this.#at = at;
  }

  get name(): string {
    return this.#heads.string(this.#at + AT.eventLabel, LABEL.name);
  }

  get model(): string | null {
    return this.#heads.string(this.#at + AT.eventLabel, LABEL.model) || null;
  }

  get step(): number {
    return this.#heads.u32(this.#at + AT.step);
  }

  get details(): TaskDetails {
    return JSON.parse(this.#heads.string(this.#at + AT.eventLabel, LABEL.text) || '{}');
  }
}
